import { join } from "node:path";
import { putDocument } from "../content.ts";
import { observePath } from "../observe.ts";
import type { Reader } from "../store.ts";
import { isRealFolder, namesIn, statOf } from "../paths.ts";
import { imageOf, type Restoring } from "../restore.ts";
import { NONE, type Objects, type State } from "../state.ts";
import { LostImage } from "../store.ts";
import { makeFolders, remove, removeTree, setAttributes, setTime } from "../write.ts";
import { hasRepositoryParts, NOT_PLAIN_FILES } from "./layout.ts";
import { type Listing, missingObjects, objectNames, supplyObjects } from "./objects.ts";
import { deleteRef, readRef, underLock, writeRef } from "./refs.ts";

export interface GitTarget {
  gitDir: string;
  name: string;
}

export async function observeGit(reader: Reader, { gitDir, name }: GitTarget): Promise<State> {
  if (name.startsWith("objects/")) {
    try {
      const missing = missingObjects(reader.store, { gitDir, listing: name.slice("objects/".length) });
      return { type: "objects", complete: missing.length === 0 };
    } catch (error) {
      if (error instanceof LostImage) return { type: "objects", complete: false };
      throw error;
    }
  }
  if (!isRealFolder(gitDir)) return NONE;
  if (name === "repository") return hasRepositoryParts(namesIn(gitDir)) ? { type: "repository" } : NONE;
  return name === "index" ? observePath(reader, join(gitDir, name), true) : readRef(reader.sink, gitDir, name);
}

export async function saveObjects(reader: Reader, gitDir: string): Promise<Objects> {
  const listing: Listing = [];
  for (const name of objectNames(gitDir)) {
    const file = await observePath(reader, join(gitDir, "objects", name));
    if (file.type === "file") listing.push([name, file]);
  }
  return { gitDir, listing: putDocument(reader.sink, listing) };
}

export async function restoreGit(restoring: Restoring, { gitDir, name }: GitTarget, current: State, wanted: State) {
  const { store } = restoring;
  if (name === "repository" && wanted.type === "none") {
    for (const part of NOT_PLAIN_FILES) if (statOf(join(gitDir, part))) removeTree(join(gitDir, part));
    return;
  }
  const isWhole = name === "repository" || (wanted.type === "objects" && wanted.complete && isRealFolder(gitDir));
  if (isWhole) {
    const isLinked = statOf(join(gitDir, "commondir")) !== undefined;
    for (const folder of isLinked ? ["refs"] : ["objects/info", "objects/pack", "refs/heads", "refs/tags"])
      makeFolders(join(gitDir, folder));
  }
  if (wanted.objects) await supplyObjects(restoring, wanted.objects);
  if (wanted.type === "ref") writeRef(store, gitDir, name, current, wanted);
  else if (wanted.type === "file") {
    underLock(
      join(gitDir, name),
      () => imageOf(store, wanted),
      (lock) => {
        setAttributes(lock, wanted);
        // Git trusts an entry's cached times only if they are older than the index.
        setTime(lock, wanted);
        return true;
      },
    );
  } else if (wanted.type === "none") {
    if (name === "index") remove(join(gitDir, name));
    else deleteRef(gitDir, name);
  }
}

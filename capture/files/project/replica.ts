import { createHash } from "node:crypto";
import { renameSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { messageOf } from "../../../base/errors.ts";
import { breathe, DIGEST_ONLY } from "../content.ts";
import { observePath } from "../observe.ts";
import { liesIn, raw, shown } from "../paths.ts";
import { restorePath } from "../restore.ts";
import { NONE, omissionOf, same, type State, substanceOf } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { inFolder, makeFolders, replace, writeNew } from "../write.ts";
import { gitKey, parseGitKey, pathOfKey, pointerIn } from "../git/layout.ts";
import { missingObjects } from "../git/objects.ts";
import { observeGit, restoreGit } from "../git/targets.ts";
import { integrityFault } from "../sqlite/read.ts";
import type { Snapshot } from "./scan.ts";
import type { Extent } from "./scope.ts";

/** Where a replica keeps what lay outside the root. */
const OUTSIDE = ".belay-outside";

/** Builds saved states under a scratch folder, with the code that an undo runs. */
export class Replica {
  constructor(
    private readonly store: ImageStore,
    private readonly root: string,
    private readonly folder: string,
  ) {}

  #place(path: string): string {
    return liesIn(path, this.root) ? join(this.folder, relative(this.root, path)) : join(this.folder, OUTSIDE, path);
  }

  /** Nothing of it may lead back to the live files: not a hard link, and not a repository's objects. */
  #moved(state: State, built: Snapshot): State {
    if (state.objects) return { ...state, objects: { ...state.objects, gitDir: this.#place(state.objects.gitDir) } };
    if (state.type !== "file" || !state.links) return state;
    return { ...state, links: state.links.filter((link) => built.has(link)).map((link) => this.#place(link)) };
  }

  async build(states: Snapshot): Promise<void> {
    const restoring = { store: this.store, durable: false };
    const entries = [...states].filter(([, state]) => state.type === "folder" || hasImage(state));
    for (const [key, state] of entries.filter(([one]) => !parseGitKey(one))) {
      const path = this.#place(key);
      makeFolders(dirname(path));
      const current =
        state.type === "folder" ? await observePath({ store: this.store, sink: DIGEST_ONLY }, path) : NONE;
      await restorePath(restoring, path, current, this.#moved(state, states));
      await breathe();
    }
    for (const [key, state] of entries) {
      const git = parseGitKey(key);
      if (git)
        await restoreGit(restoring, { ...git, gitDir: this.#place(git.gitDir) }, NONE, this.#moved(state, states));
    }
  }

  /** A linked worktree's `.git` names the live repository, on which git would then act. */
  detachWorktrees(states: Snapshot): void {
    for (const key of states.keys()) {
      const pointer = basename(key) === ".git" ? pointerIn(this.#place(key)) : undefined;
      if (pointer === undefined) continue;
      const own = this.#place(resolve(dirname(key), pointer.trim()));
      if (own === resolve(dirname(this.#place(key)), pointer.trim())) continue;
      replace(this.#place(key), (draft) => writeNew(draft, [Buffer.from(raw(`gitdir: ${own}\n`))]));
    }
  }

  /** The first thing that did not come back as it was saved. */
  async fault(states: Snapshot): Promise<string | undefined> {
    const reader = { store: this.store, sink: DIGEST_ONLY };
    const databases: string[] = [];
    for (const [key, state] of [...states].filter(([, one]) => hasImage(one))) {
      const [git, path] = [parseGitKey(key), this.#place(pathOfKey(key))];
      const built = await (git ? observeGit(reader, { ...git, gitDir: path }) : observePath(reader, path));
      const { objects } = this.#moved(state, states);
      const lacks = objects && missingObjects(this.store, objects).some(([, { omitted }]) => !omitted);
      if (lacks || !same(built, state)) return `${shown(key)} came back changed`;
      if (state.type === "file" && state.database) databases.push(key);
    }
    for (const [at, key] of databases.entries()) {
      // Under a plain name, since SQLite takes no other.
      const [path, plain] = [this.#place(key), join(this.folder, "..", `database-${at}`)];
      inFolder(dirname(path), () => renameSync(raw(path), plain));
      const fault = integrityFault(plain);
      if (fault) return `the image of ${shown(key)} fails SQLite's integrity check: ${fault}`;
    }
    return undefined;
  }
}

const hasImage = (state: State): boolean => !omissionOf(state) && state.type !== "socket" && state.type !== "device";

/** Restores the states in isolation, and says what went wrong. */
export function drill(store: ImageStore, { root }: Extent, states: Snapshot): Promise<string | undefined> {
  return store.withScratch(async (scratch) => {
    const replica = new Replica(store, root, join(scratch, "root"));
    try {
      await replica.build(states);
      return await replica.fault(states);
    } catch (error) {
      return `its undo failed when rehearsed: ${messageOf(error)}`;
    }
  });
}

/** Objects count only through the refs and the index that name them, so a gc leaves it as it is. */
export function stateDigestOf({ root }: Extent, snapshot: Snapshot): string {
  const lines = [...snapshot].map(([key, state]) => {
    const git = parseGitKey(key);
    const path = relative(root, pathOfKey(key));
    const substance = key === root && state.type === "folder" ? "folder" : substanceOf(state);
    return JSON.stringify([git ? gitKey(path, git.name) : path, substance]);
  });
  return createHash("sha256").update(lines.toSorted().join("\n")).digest("hex");
}

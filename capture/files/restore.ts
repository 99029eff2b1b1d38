import { linkSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { sidecarsOf } from "./sqlite/read.ts";
import { overwriteDatabase } from "./sqlite/restore.ts";
import { DIGEST_ONLY } from "./content.ts";
import { observePath } from "./observe.ts";
import { raw } from "./paths.ts";
import { type FileState, same, type State } from "./state.ts";
import { type ImageStore, LostImage } from "./store.ts";
import { inFolder, makePipe, remove, replace, setAttributes, setTime, writeNew } from "./write.ts";

export interface Restoring {
  store: ImageStore;
  /** False in a scratch folder, which need not outlive a power cut. */
  durable: boolean;
}

const isDatabase = (state: State) => state.type === "file" && state.database !== undefined;

export function imageOf(store: ImageStore, { content }: FileState): Iterable<Buffer> {
  if (content === null) throw new LostImage("it has no image");
  return store.chunks(content);
}

/** One of the file's other names that is as it should be, and so can be linked to. */
async function twinOf(store: ImageStore, wanted: FileState): Promise<string | undefined> {
  for (const link of wanted.links ?? [])
    if (same(await observePath({ store, sink: DIGEST_ONLY }, link), wanted)) return link;
  return undefined;
}

async function restoreFile({ store, durable }: Restoring, path: string, current: State, wanted: FileState) {
  if (isDatabase(current) && isDatabase(wanted) && (await overwriteDatabase(store, path, current, wanted)))
    return setAttributes(path, wanted);
  const twin = await twinOf(store, wanted);
  replace(path, (draft) => {
    if (twin) linkSync(raw(twin), raw(draft));
    else {
      writeNew(draft, imageOf(store, wanted), { durable });
      setAttributes(draft, wanted);
      // A file that replaces another has to look new, or a build would keep what it made from the other.
      if (current.type === "none") setTime(draft, wanted);
    }
    // SQLite would play another database's log into this one.
    if (isDatabase(current) || isDatabase(wanted)) sidecarsOf(path).forEach(remove);
  });
}

export async function restorePath(restoring: Restoring, path: string, current: State, wanted: State): Promise<void> {
  if (wanted.type === "file") return restoreFile(restoring, path, current, wanted);
  if (isDatabase(current)) sidecarsOf(path).forEach(remove);
  if (wanted.type === "link" || wanted.type === "pipe") {
    return replace(path, (draft) => {
      if (wanted.type === "link") symlinkSync(raw(wanted.to), raw(draft));
      else makePipe(draft);
      setAttributes(draft, wanted);
    });
  }
  // A socket belongs to the program that listens on it, and only that can make it again.
  if (wanted.type !== "folder") return remove(path);
  inFolder(dirname(path), () => {
    if (current.type !== "folder") {
      remove(path);
      mkdirSync(raw(path), 0o700);
    }
    setAttributes(path, wanted);
  });
}

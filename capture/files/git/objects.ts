import { dirname, join } from "node:path";
import { bytesOf } from "../content.ts";
import { isRealFolder, namesIn, statOf } from "../paths.ts";
import { type Restoring, restorePath } from "../restore.ts";
import { type FileState, NONE, type Objects } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { makeFolders } from "../write.ts";

/** By name under `objects/`. */
export type Listing = [name: string, file: FileState][];

/** The rest of `objects/` is drafts, and caches that git builds again. */
const LASTING = /^(?:[\da-f]{2}\/[\da-f]{38,62}|pack\/[^.]+\.(?:pack|idx|promisor|mtimes)|info\/alternates)$/;

export function objectNames(gitDir: string): string[] {
  const objects = join(gitDir, "objects");
  if (!isRealFolder(objects)) return [];
  const folders = namesIn(objects).filter((folder) => statOf(join(objects, folder))?.isDirectory());
  const names = folders.flatMap((folder) => namesIn(join(objects, folder)).map((name) => `${folder}/${name}`));
  return names.filter((name) => LASTING.test(name));
}

/** An object file never changes, so one of another size has been damaged. */
export const missingObjects = (store: ImageStore, { gitDir, listing }: Objects): Listing =>
  store.document<Listing>(listing).filter(([name, { size }]) => {
    const found = statOf(join(gitDir, "objects", name));
    return !found || (found.size < size && name !== "info/alternates");
  });

/** It only ever adds, since someone's later commit may be built on any object that is there. */
export async function supplyObjects(restoring: Restoring, objects: Objects): Promise<void> {
  if (!isRealFolder(objects.gitDir)) return;
  // Git starts to use a pack when it sees its index.
  const isIndex = ([name]: Listing[number]) => Number(name.endsWith(".idx"));
  const missing = missingObjects(restoring.store, objects).toSorted((a, b) => isIndex(a) - isIndex(b));
  const withoutImage = new Set(missing.flatMap(([name, { omitted }]) => (omitted ? name.split(".", 1) : [])));
  for (const [name, file] of missing) {
    if (withoutImage.has(name.split(".", 1)[0] ?? "")) continue;
    const path = join(objects.gitDir, "objects", name);
    makeFolders(dirname(path));
    await restorePath(restoring, path, NONE, file);
  }
}

export function hasObject(gitDir: string, id: string): boolean {
  const packs = join(gitDir, "objects/pack");
  if (statOf(join(gitDir, "objects", id.slice(0, 2), id.slice(2)))) return true;
  return namesIn(packs).some((name) => name.endsWith(".idx") && bytesOf(join(packs, name)).includes(id, 0, "hex"));
}

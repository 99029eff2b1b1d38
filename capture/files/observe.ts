import type { Stats } from "node:fs";
import { dirname } from "node:path";
import { stagedIn } from "./git/index-file.ts";
import { isSidecar, logsOf, Pages, readDatabase, stampWith } from "./sqlite/read.ts";
import { bytesOf, putFile } from "./content.ts";
import { isDenied, isMissing, isRealFolder, linkTarget, statOf } from "./paths.ts";
import { clockSlackMs, type FileState, NONE, ownedAs, type State } from "./state.ts";
import type { Reader } from "./store.ts";

export const UNREADABLE = "cannot be read";

/** A file with its content not yet read. `logs` are those of a database. */
export function unreadFile(stats: Stats, logs: readonly Stats[] = []): FileState {
  const { size, mtimeMs: mtime } = stats;
  const file: FileState = {
    type: "file",
    ...ownedAs(stats),
    size,
    mtime,
    stamp: stampWith(stats, logs),
    content: null,
  };
  const now = Date.now();
  if ([stats, ...logs].some(({ ctimeMs }) => ctimeMs > now - clockSlackMs(ctimeMs))) file.racy = true;
  return file;
}

export function otherThanFile(path: string, stats: Stats): State {
  if (stats.isSymbolicLink()) return { type: "link", to: linkTarget(path), owner: [stats.uid, stats.gid] };
  if (stats.isDirectory()) return { type: "folder", ...ownedAs(stats) };
  return { type: stats.isFIFO() ? "pipe" : stats.isSocket() ? "socket" : "device", ...ownedAs(stats) };
}

export async function readFile(reader: Reader, path: string, file: FileState, isIndex = false): Promise<State> {
  try {
    const pages = new Pages();
    if (file.stamp.includes("+")) return { ...file, ...(await readDatabase(reader, path)) };
    const content = await putFile(reader.sink, path, pages.add);
    if (isIndex) return { ...file, content, staged: stagedIn(bytesOf(path)) ?? content };
    if (!pages.isDatabase) return { ...file, content };
    // With no log and no write meanwhile, the file alone is the database.
    const stats = statOf(path);
    const isQuiet = stats && stampWith(stats, logsOf(path)) === file.stamp && pages.hasHeaderOf(path);
    return { ...file, ...(isQuiet ? { content, database: pages.digest() } : await readDatabase(reader, path)) };
  } catch (error) {
    if (isMissing(error)) return NONE;
    if (isDenied(error)) return { ...file, omitted: UNREADABLE };
    throw error;
  }
}

/** What lies behind a symbolic link is not at this path, and so counts as absent. */
export async function observePath(reader: Reader, path: string, isIndex = false): Promise<State> {
  try {
    const stats = isRealFolder(dirname(path)) ? statOf(path) : undefined;
    if (!stats || isSidecar(path)) return NONE;
    if (!stats.isFile()) return otherThanFile(path, stats);
    return await readFile(reader, path, unreadFile(stats, logsOf(path)), isIndex);
  } catch (error) {
    if (isDenied(error)) return { type: "unreachable" };
    throw error;
  }
}

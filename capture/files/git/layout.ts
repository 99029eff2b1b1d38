import { basename, dirname, join, resolve } from "node:path";
import { bytesOf } from "../content.ts";
import { decodePath, isRealFolder, landing, namesIn, statOf } from "../paths.ts";

// Belay reads and writes a repository's files itself. Running git would run the hooks, filters and monitors that an
// agent can name in its config.

/** Captured by their meaning, since git rearranges these files as it likes. */
const MANAGED = ["HEAD", "index", "objects", "refs", "logs", "packed-refs"];
/** Rewritten in passing by everyday commands, and never needed again. */
const UNCACHEABLE = ["ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "gc.log", "gc.pid", "info/refs"];
export const NOT_PLAIN_FILES = [...MANAGED, ...UNCACHEABLE];

export const isPlainFile = (name: string): boolean => !NOT_PLAIN_FILES.includes(name) && !/^[^/]+\.lock$/.test(name);

/** `name` is a ref's, or `index`, `repository`, or `objects/` and a listing. No path holds two slashes in a row. */
export const gitKey = (gitDir: string, name: string): string => `${gitDir}//${name}`;

export function parseGitKey(key: string): { gitDir: string; name: string } | undefined {
  const at = key.indexOf("//");
  return at < 0 ? undefined : { gitDir: key.slice(0, at), name: key.slice(at + 2) };
}

/** Where the target lies among the files. */
export const pathOfKey = (key: string): string => parseGitKey(key)?.gitDir ?? key;

export const hasRepositoryParts = (names: readonly string[]): boolean =>
  ["HEAD", "objects", "refs"].some((part) => names.includes(part));

/** A damaged `.git` still counts. A bare repository, a submodule's or a worktree's has to be whole. */
export function isGitDir(folder: string, names: readonly string[]): boolean {
  if (basename(folder) === ".git") return hasRepositoryParts(names);
  if (!names.includes("HEAD")) return false;
  return names.includes("commondir") || (names.includes("objects") && names.includes("refs"));
}

/** A gc writes this list for web servers, and makes its folder if need be. */
export function isRefList(path: string): boolean {
  const gitDir = dirname(dirname(path));
  return path.endsWith("/info/refs") && isGitDir(gitDir, namesIn(gitDir));
}

export const textIn = (file: string): string | undefined =>
  isRealFolder(dirname(file)) && statOf(file)?.isFile() ? decodePath(bytesOf(file)) : undefined;

function pointedTo(from: string, pointer: string | undefined): string | undefined {
  const folder = pointer && !pointer.includes("\0") && landing(resolve(from, pointer.trim()));
  return folder && isGitDir(folder, namesIn(folder)) ? folder : undefined;
}

/** Where a linked worktree's objects and branches are. */
export const commonDirOf = (gitDir: string): string => pointedTo(gitDir, textIn(join(gitDir, "commondir"))) ?? gitDir;

export const pointerIn = (gitFile: string): string | undefined => /^gitdir: (.+)/.exec(textIn(gitFile) ?? "")?.[1];

/** The nearest working tree that holds the folder. */
export function enclosingRepository(folder: string): { top: string; gitDir: string } | undefined {
  for (let top = folder; ; top = dirname(top)) {
    const gitDir = pointedTo(top, pointerIn(join(top, ".git")) ?? ".git");
    if (gitDir) return { top, gitDir };
    if (top === "/") return undefined;
  }
}

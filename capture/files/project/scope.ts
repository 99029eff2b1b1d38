import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Effect } from "../../../oracle/effect.ts";
import { isBelow, liesIn, landing, located, overlap, statOf } from "../paths.ts";
import { commonDirOf, enclosingRepository, pathOfKey } from "../git/layout.ts";
import { isSidecar, SIDECAR } from "../sqlite/read.ts";
import type { CheckpointRequest, Scope } from "./request.ts";

/** A scope in real paths, fixed when the checkpoint is taken. */
export interface Extent {
  root: string;
  takenAt: number;
  /** The project's folder or, if git may act on all of it, the working tree that holds it. Null if not walked. */
  top: string | null;
  /** Each is saved with all that is below it. */
  starts: string[];
  /** Folders that a write to a named path would create. */
  parents: string[];
  /** Other worktrees' own folders in a repository that lies outside the project. */
  foreign: string[];
  touches: string[];
  opaque: boolean;
  git?: CheckpointRequest["git"];
  /** Paths that the action may change, and that are too much to save. */
  refused: { path: string; why: string }[];
}

const SYSTEM = ["/usr", "/etc", "/var", "/opt", "/home", "/Users", "/tmp", "/mnt", "/srv"];
const VIRTUAL = ["/proc", "/sys"];
const TOO_WIDE = "is too wide a folder to save";

function isTooWide(path: string, home: string): boolean {
  if (path === home || path === "/dev" || VIRTUAL.some((folder) => liesIn(path, folder))) return true;
  return SYSTEM.includes(path) || [homedir(), tmpdir()].some((folder) => liesIn(landing(folder), path));
}

const outermost = (paths: string[]): string[] => {
  const all = new Set(paths);
  const isCovered = (path: string): boolean => path !== "/" && (all.has(dirname(path)) || isCovered(dirname(path)));
  return [...all].filter((path) => !isCovered(path));
};

function missingParents(path: string): string[] {
  return statOf(dirname(path)) ? [] : [...missingParents(dirname(path)), dirname(path)];
}

/** Only the named paths. `why` says what kept the project from being walked. */
export function narrowed(extent: Extent, home: string, why?: string): Extent {
  const { root, opaque, touches } = extent;
  const named = why ? touches.filter((path) => overlap(path, root)) : touches;
  const isRefused = (path: string) => isTooWide(path, home) || (why !== undefined && liesIn(root, path));
  const refused = [...named.filter(isRefused), ...(why && opaque ? [root] : [])];
  const starts = outermost(named.filter((path) => !isRefused(path)));
  return {
    ...extent,
    top: null,
    starts,
    parents: [...new Set(starts.flatMap(missingParents))],
    foreign: [],
    refused: [...new Set(refused)].map((path) => ({ path, why: why ?? TOO_WIDE })),
  };
}

export function extentOf(scope: Scope & Pick<CheckpointRequest, "opaque" | "git">, home: string): Extent {
  const root = landing(resolve(scope.root));
  // A command may act on a link or on what it leads to, and on a database through its log.
  const named = (scope.touches ?? [])
    .flatMap((path) => [located(resolve(root, path)), ...(scope.literal ? [] : [landing(resolve(root, path))])])
    .map((path) => (isSidecar(path) ? path.replace(SIDECAR, "") : path));
  const touches = [...new Set(named)];
  const opaque = !scope.narrow && (scope.opaque === true || touches.length === 0);
  const extent: Extent = {
    root,
    takenAt: Date.now(),
    top: root,
    starts: [root],
    parents: [],
    foreign: [],
    touches,
    opaque,
    git: scope.git,
    refused: [],
  };
  if (scope.narrow) return narrowed(extent, home);
  if (isTooWide(root, home)) return narrowed(extent, home, TOO_WIDE);

  const repository = enclosingRepository(root);
  if (!repository) return extent;
  const { top, gitDir } = repository;
  // From any folder, `git reset --hard` rewrites the whole working tree.
  const reachesTop = opaque || touches.some((path) => overlap(path, top) && !isBelow(path, root));

  const common = commonDirOf(gitDir);
  const walked = reachesTop && !isTooWide(top, home) ? top : root;
  const gitDirs = [common, gitDir].filter((folder) => !isTooWide(folder, home));
  const foreign = liesIn(common, walked) ? [] : [join(common, "worktrees")];
  const starts = [...outermost([walked, ...gitDirs]), ...gitDirs.filter((one) => isBelow(one, foreign[0] ?? one))];
  return { ...extent, top: walked, starts, foreign };
}

/** An effect on a folder that the action does not name, such as git's on a working tree, may fall anywhere. */
export function withEffects(extent: Extent, effects: readonly Effect[]): Extent {
  const isUnnamed = (path: string) =>
    overlap(path, extent.root) && !extent.touches.some((touch) => liesIn(path, touch));
  const isWider = extent.top !== null && effects.some(({ op, path }) => op !== "select" && path && isUnnamed(path));
  return isWider ? { ...extent, opaque: true } : extent;
}

/** Whether the action named it, something that holds it, or something in it. */
export function isNamed({ touches }: Pick<Extent, "touches">, key: string): boolean {
  const path = pathOfKey(key);
  return touches.some((touch) => overlap(path, touch) || path.replace(SIDECAR, "") === touch);
}

/** Whatever acts on the whole root may be git, which reaches the rest of the working tree and the repository. */
export const isAtStake = (extent: Extent, key: string): boolean =>
  extent.opaque || isNamed(extent, key) || extent.touches.some((touch) => liesIn(extent.root, touch));

export const covers = ({ starts, parents }: Extent, key: string): boolean =>
  starts.some((start) => liesIn(pathOfKey(key), start)) || parents.includes(key);

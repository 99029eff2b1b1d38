import { statSync } from "node:fs";
import { dirname, sep } from "node:path";
import { UsageError } from "../base/errors.ts";
import { isWithin, realPath } from "../gateway/shell/paths.ts";

export interface Layout {
  /** The working directory first. */
  writable: string[];
  /** Empty and writable, and gone afterwards. */
  scratch: string[];
  /** Visible and unchangeable, even inside a writable or a scratch folder. */
  readOnly: string[];
  hidden: string[];
}

type Kind = keyof Layout;

/** At one path, the later kind wins. */
const KINDS = ["scratch", "writable", "readOnly", "hidden"] as const;

function statsOf(path: string) {
  try {
    return statSync(path);
  } catch {
    // What Belay cannot reach, the run cannot either.
    return undefined;
  }
}

function ancestors(path: string): string[] {
  return dirname(path) === path ? [] : [dirname(path), ...ancestors(dirname(path))];
}

function mountWords(kind: Kind, path: string): string[] {
  if (kind === "writable" || kind === "readOnly") return [kind === "writable" ? "--bind" : "--ro-bind", path, path];
  // Devices do not open through such a mount, so reading a hidden file is an error.
  return statsOf(path)?.isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
}

/** Bubblewrap's arguments for a layout, on top of a read-only root. */
export function mountArguments(layout: Layout): string[] {
  const wanted = new Map<string, Kind>();
  for (const kind of KINDS) for (const path of layout[kind].map(realPath).filter(statsOf)) wanted.set(path, kind);
  const around = (path: string) => ancestors(path).flatMap((folder) => wanted.get(folder) ?? [])[0];

  for (const path of layout.writable) {
    const clash = [path, ...ancestors(path)].find((folder) => wanted.get(folder) === "hidden");
    if (clash) throw new UsageError(`${path} cannot be writable in the sandbox, which has to hide ${clash}.`);
    if (path === sep) throw new UsageError("The sandbox cannot leave / writable. Start it in the project's folder.");
  }

  const mounts = new Map<string, Kind>();
  for (const [path, kind] of wanted) {
    const isOutOfSight = ancestors(path).some((folder) => wanted.get(folder) === "hidden");
    if (isOutOfSight || (kind === "hidden" && around(path) === "scratch")) continue;
    mounts.set(path, kind);
    if (kind === "writable" || around(path) !== "writable") continue;
    // A mount point cannot be renamed. Otherwise a folder on the way could be moved aside, and another put in its place.
    for (const folder of ancestors(path))
      if (!wanted.has(folder) && layout.writable.some((open) => isWithin(open, folder))) mounts.set(folder, "writable");
  }

  const ordered = [...mounts].toSorted(([a], [b]) => a.length - b.length);
  const sealed = ordered.filter(([path, kind]) => kind === "hidden" && statsOf(path)?.isDirectory());
  return [
    ...ordered.flatMap(([path, kind]) => mountWords(kind, path)),
    ...sealed.flatMap(([path]) => ["--remount-ro", path]),
  ];
}

import { join } from "node:path";
import { namesIn, shown, statOf } from "../paths.ts";

/** What git itself keeps in the two folders: objects and reflogs, which are saved, and its drafts and caches. */
const GITS_OWN = [
  /^objects\/[\da-f]{2}\/([\da-f]{38,62}|tmp_\w+)$/,
  /^objects\/pack\/(pack-|loose-|multi-pack-index|tmp_|\.tmp-)/,
  /^objects\/info\/(alternates$|packs$|commit-graph)/,
  /^objects\/(tmp_|incoming-|bitmap-ref-tips_|\w+\.lock$)/,
  /^logs\/(HEAD$|refs\/)/,
  /\/\.DS_Store$/,
];

function filesIn(gitDir: string, name: string): string[] {
  const path = join(gitDir, name);
  const stats = statOf(path);
  if (stats?.isDirectory()) return namesIn(path).flatMap((inner) => filesIn(gitDir, `${name}/${inner}`));
  return stats && name.includes("/") ? [name] : [];
}

/** A repository is saved by its meaning, so neither its image nor its digest covers a stranger's file in these folders. */
export function strayIn(gitDir: string): string | undefined {
  const names = ["objects", "logs"].flatMap((folder) => filesIn(gitDir, folder));
  const stray = names.find((name) => !GITS_OWN.some((pattern) => pattern.test(name)));
  return stray && `${shown(join(gitDir, stray))} lies among git's own files, where it has no image`;
}

import { appendFileSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { bytesOf, type Sink } from "../content.ts";
import { codeOf, isBelow, isRealFolder, namesIn, raw, shown, statOf } from "../paths.ts";
import { NONE, type RefState, stampOf, type State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { inFolder, makeFolders, ownLikeFolder, remove, syncFolder, writeNew } from "../write.ts";
import { textIn } from "./layout.ts";

export const OBJECT_ID = /^[\da-f]{40}(?:[\da-f]{24})?$/;
const PACKED_LINE = /^([\da-f]{40,64}) (refs\/.+)$/gm;

let lastPacked: { stamp: string; refs: Map<string, string> } | undefined;

function packedRefs(gitDir: string): Map<string, string> {
  const file = join(gitDir, "packed-refs");
  const stats = statOf(file);
  const stamp = `${file} ${stats && stampOf(stats)}`;
  if (lastPacked?.stamp === stamp) return lastPacked.refs;
  const lines = [...(textIn(file) ?? "").matchAll(PACKED_LINE)];
  // A name from this file becomes a path, so it must not climb out of the repository.
  const safe = lines.filter(([, , name = ""]) => !/\.\.|\/\/|\/\.|\/$|\0/.test(name));
  lastPacked = { stamp, refs: new Map(safe.map(([, value = "", name = ""]) => [name, value])) };
  return lastPacked.refs;
}

function looseNames(gitDir: string, name: string): string[] {
  const stats = statOf(join(gitDir, name));
  if (stats?.isDirectory()) return namesIn(join(gitDir, name)).flatMap((one) => looseNames(gitDir, `${name}/${one}`));
  return stats?.isFile() && !name.endsWith(".lock") ? [name] : [];
}

/** Loose refs are listed first, since git packs a ref before it removes its file. */
export const refNames = (gitDir: string): string[] => [
  ...new Set([...looseNames(gitDir, "HEAD"), ...looseNames(gitDir, "refs"), ...packedRefs(gitDir).keys()]),
];

function logOf(gitDir: string, name: string): Buffer | undefined {
  const file = join(gitDir, "logs", name);
  return statOf(file)?.isFile() && isRealFolder(dirname(file)) ? bytesOf(file) : undefined;
}

export function readRef(sink: Sink, gitDir: string, name: string): State {
  const file = join(gitDir, name);
  const value = (statOf(file) && textIn(file)?.trim()) ?? packedRefs(gitDir).get(name);
  if (value === undefined) return NONE;
  const log = logOf(gitDir, name);
  return {
    type: "ref",
    value,
    ...(log && { log: sink.put("b", log) }),
    ...(name === "refs/stash" && { isStash: true }),
  };
}

export const lockedError = (file: string): Error =>
  new Error(`git is at work in the repository, or was killed there: ${shown(file)}.lock exists`);

/** Git's own protocol: whoever creates FILE.lock may replace FILE by renaming it. `finish` returning false gives up. */
export function underLock(file: string, content: () => Iterable<Buffer>, finish?: (lock: string) => boolean): void {
  const lock = `${file}.lock`;
  makeFolders(dirname(file));
  inFolder(dirname(file), () => {
    try {
      writeNew(
        lock,
        (function* () {
          yield* content();
        })(),
        { mode: 0o666 },
      );
      ownLikeFolder(lock);
      if (finish?.(lock) === false) return remove(lock);
      renameSync(raw(lock), raw(file));
      syncFolder(dirname(file));
    } catch (error) {
      if (codeOf(error) === "EEXIST") throw lockedError(file);
      remove(lock);
      throw error;
    }
  });
}

/** An empty `refs/heads/a/` would stand in the way of a branch `a`. */
function removeWithFolders(base: string, name: string): void {
  if (statOf(join(base, name))?.isFile()) remove(join(base, name));
  for (let folder = dirname(name); folder.split("/").length > 2; folder = dirname(folder))
    if (isRealFolder(join(base, folder)) && namesIn(join(base, folder)).length === 0) remove(join(base, folder));
}

export function deleteRef(gitDir: string, name: string): void {
  function withoutRef(): Buffer[] {
    const entries = (textIn(join(gitDir, "packed-refs")) ?? "").split(/(?<=\n)(?!\^)/);
    return entries.filter((entry) => !entry.split("\n")[0]?.endsWith(` ${name}`)).map((one) => Buffer.from(raw(one)));
  }
  underLock(
    join(gitDir, name),
    () => [],
    () => {
      if (packedRefs(gitDir).has(name)) underLock(join(gitDir, "packed-refs"), withoutRef);
      remove(join(gitDir, name));
      return false;
    },
  );
  removeWithFolders(gitDir, name);
  removeWithFolders(join(gitDir, "logs"), name);
}

export function writeRef(store: ImageStore, gitDir: string, name: string, current: State, wanted: RefState): void {
  const [log, logFile] = [logOf(gitDir, name), join(gitDir, "logs", name)];
  const savedLog = wanted.log === undefined ? undefined : store.bytes(wanted.log);
  underLock(
    join(gitDir, name),
    () => [Buffer.from(raw(`${wanted.value}\n`))],
    () => {
      if (wanted.isStash || !log?.length) {
        if (savedLog) underLock(logFile, () => [savedLog]);
      } else if (current.type === "ref" && OBJECT_ID.test(current.value) && OBJECT_ID.test(wanted.value)) {
        // The commits that this leaves behind stay within a person's reach.
        const who = `Belay <belay@localhost> ${Math.floor(Date.now() / 1000)} +0000`;
        appendFileSync(raw(logFile), `${current.value} ${wanted.value} ${who}\tbelay: restored\n`);
      }
      return true;
    },
  );
}

/** Git cannot have both `a` and `a/b`. */
export const clashes = (a: string, b: string): boolean => isBelow(a, b) || isBelow(b, a);

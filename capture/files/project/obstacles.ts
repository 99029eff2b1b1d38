import { basename, dirname, join } from "node:path";
import { isDenied, isRealFolder, liesIn, namesIn, shown, statOf } from "../paths.ts";
import type { State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { gitKey, isRefList, NOT_PLAIN_FILES, parseGitKey, pathOfKey } from "../git/layout.ts";
import { hasObject, missingObjects } from "../git/objects.ts";
import { clashes, OBJECT_ID, refNames } from "../git/refs.ts";
import type { Move, Obstacle } from "../../journal/driver.ts";
import { isSidecar, SIDECAR } from "../sqlite/read.ts";
import { keyOf } from "./authorship.ts";
import { BULKY } from "./scan.ts";

type Objection = Omit<Obstacle, "target"> | undefined;

const GONE = { kind: "images-gone", reason: "its image is damaged or gone" } as const;

const isBulk = (path: string): boolean =>
  statOf(path)?.isDirectory() === true && (basename(path) === BULKY || holdsOnlyBulk(path));

/** Whether the folder stays only for the sake of something that is left out for its size. */
export function holdsOnlyBulk(folder: string): boolean {
  const names = namesIn(folder);
  return names.length > 0 && names.every((name) => isBulk(join(folder, name)));
}

/** Judges moves together, since each may clear the way for another. */
export class Obstacles {
  readonly #wanted: Map<string, State>;
  /** Repositories that are to go, and that hold someone else's work. */
  readonly #inUse: string[] = [];
  /** The files that go with their repositories. */
  readonly #swept = new Set<string>();
  readonly #refs = new Map<string, string[]>();
  readonly #missing = new Map<string, ReturnType<typeof missingObjects>>();

  constructor(
    private readonly store: ImageStore,
    private readonly moves: Move<State>[],
  ) {
    this.#wanted = new Map(moves.map(({ target, wanted }) => [keyOf(target), wanted]));
    for (const [key, wanted] of this.#wanted) {
      const { gitDir = "", name } = parseGitKey(key) ?? {};
      if (name !== "repository" || wanted.type !== "none") continue;
      const parts = [...refNames(gitDir), ...(statOf(join(gitDir, "index")) ? ["index"] : [])];
      if (parts.some((part) => !this.#goes(gitKey(gitDir, part)))) this.#inUse.push(gitDir);
      for (const part of NOT_PLAIN_FILES) this.#swept.add(join(gitDir, part));
    }
  }

  find(): Obstacle[] {
    return this.moves.flatMap((move) => {
      const objection = this.#objectionTo(move);
      return objection ? [{ target: move.target, ...objection }] : [];
    });
  }

  #goes(key: string): boolean {
    return this.#wanted.get(key)?.type === "none";
  }

  #objectionTo({ target, current, wanted }: Move<State>): Objection {
    const key = keyOf(target);
    const git = parseGitKey(key);
    const used = this.#inUse.find((gitDir) => liesIn(pathOfKey(key), gitDir));
    if (used) return { kind: "in-use", reason: `someone else has worked in the repository ${shown(used)}` };
    if (current.type === "unreachable") return { kind: "rejected", reason: "a folder above it cannot be entered" };
    try {
      const parent = git?.gitDir ?? dirname(key);
      const needsParent = wanted.type !== "none" && wanted.type !== "objects";
      return (
        this.#lostImage(wanted) ??
        (needsParent ? this.#lostParent(parent) : undefined) ??
        (git && wanted.type === "ref" && current.type === "none" ? this.#clash(git.gitDir, git.name) : undefined) ??
        (current.type === "folder" && wanted.type !== "folder" ? this.#occupant(key, wanted) : undefined)
      );
    } catch (error) {
      if (isDenied(error)) return { kind: "rejected", reason: "it cannot be read" };
      throw error;
    }
  }

  #lostImage(wanted: State): Objection {
    const { store } = this;
    if (wanted.type === "device") return { kind: "no-inverse", reason: "a device cannot be made again" };
    if (wanted.type === "file" && wanted.omitted) return { kind: "no-inverse", reason: `it ${wanted.omitted}` };
    const image = wanted.type === "file" ? wanted.content : wanted.type === "ref" ? wanted.log : undefined;
    if (image && !store.has(image)) return GONE;
    const { objects } = wanted;
    if (!objects) return undefined;
    const name = `${objects.listing} ${objects.gitDir}`;
    if (!this.#missing.has(name)) {
      if (!store.find(objects.listing)) return GONE;
      const lost = missingObjects(store, objects).filter(
        ([, { content, omitted }]) => omitted || !content || !store.has(content),
      );
      this.#missing.set(name, lost);
    }
    const lost = this.#missing.get(name) ?? [];
    if (lost.some(([, { omitted }]) => !omitted)) return GONE;
    // A pack without an image may have been repacked, and the commit be there still.
    const needs = lost.length > 0 && wanted.type === "ref" && OBJECT_ID.test(wanted.value) ? wanted.value : undefined;
    if (needs === undefined || hasObject(objects.gitDir, needs)) return undefined;
    return { kind: "no-inverse", reason: "its commit is gone, and had no image" };
  }

  #lostParent(folder: string): Objection {
    const wanted = this.#wanted.get(folder);
    if (wanted ? wanted.type === "folder" : isRealFolder(folder)) return undefined;
    return { kind: "parent-gone", reason: `${shown(folder)} is gone, or is no longer a folder` };
  }

  #clash(gitDir: string, name: string): Objection {
    const names = this.#refs.get(gitDir) ?? refNames(gitDir);
    this.#refs.set(gitDir, names);
    const other = names.find((one) => clashes(one, name) && !this.#goes(gitKey(gitDir, one)));
    return other === undefined ? undefined : { kind: "name-taken", reason: `${shown(other)} stands in its way` };
  }

  #occupant(folder: string, wanted: State): Objection {
    const stays = (path: string) =>
      !this.#goes(path) &&
      !this.#swept.has(path) &&
      !isRefList(path) &&
      !(isSidecar(path) && this.#goes(path.replace(SIDECAR, "")));
    const paths = namesIn(folder).map((name) => join(folder, name));
    const other = paths.find((path) => stays(path) && !(wanted.type === "none" && isBulk(path)));
    if (other === undefined) return undefined;
    return { kind: "in-use", reason: `the folder holds ${shown(basename(other))}, which is to stay` };
  }
}

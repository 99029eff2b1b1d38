import { dirname } from "node:path";
import { counted } from "../../../base/text.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import { breathe } from "../content.ts";
import { isDenied, namesIn, shown, statOf } from "../paths.ts";
import { clockSlackMs, inodeOf, NONE, omissionOf, same, type State } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { gitKey, parseGitKey, pathOfKey } from "../git/layout.ts";
import { missingObjects } from "../git/objects.ts";
import { FOR_SIZE, type Snapshot } from "./scan.ts";
import { type Extent, isAtStake } from "./scope.ts";

export interface Pair {
  before: State;
  after: State;
}

const LONGEST_LOOK_MS = 2000;
const MOST_HAZARDS = 5;

/** A few by name, and the rest by number. */
export function hazardsOf(kind: Hazard["kind"], reasons: string[]): Hazard[] {
  const rest = reasons.length - MOST_HAZARDS;
  const more = rest > 0 ? [`the same goes for ${counted(rest, "more path")}`] : [];
  return [...reasons.slice(0, MOST_HAZARDS), ...more].map((reason) => ({ kind, reason }));
}

/** A ref or an index comes with the objects that its repository had at the time. */
export function stateIn(snapshot: Snapshot, key: string): State {
  const [state, git] = [snapshot.get(key), parseGitKey(key)];
  const objects = git && snapshot.get(gitKey(git.gitDir, "repository"))?.objects;
  return state && objects ? { ...state, objects } : (state ?? NONE);
}

/** Any write, removal or rename moves the ctime of a file or of its folder. Undefined if time ran out. */
async function changedSince(folder: string, time: number, deadline: number): Promise<boolean | undefined> {
  try {
    for (const paths = [folder]; paths.length > 0; await breathe()) {
      const path = paths.pop() ?? folder;
      const stats = statOf(path);
      if (!stats || stats.ctimeMs >= time - (stats.ctimeMs % 1000 ? 0 : clockSlackMs(stats.ctimeMs))) return true;
      if (Date.now() > deadline) return undefined;
      if (stats.isDirectory()) for (const name of namesIn(path)) paths.push(`${path}/${name}`);
    }
    return false;
  } catch (error) {
    if (isDenied(error)) return undefined;
    throw error;
  }
}

/** Two snapshots of one extent, and what can be told of the time between them. */
export class Difference {
  readonly #blind = new Set<string>();

  constructor(
    private readonly store: ImageStore,
    private readonly extent: Extent,
    readonly before: Snapshot,
    readonly after: Snapshot,
  ) {
    for (const snapshot of [before, after])
      for (const [key, state] of snapshot) if (state.type === "folder" && state.omitted) this.#blind.add(key);
  }

  /** Whether it is in a folder that one of the snapshots did not look into. */
  isHidden(key: string): boolean {
    if (this.#blind.size === 0) return false;
    for (let path = parseGitKey(key)?.gitDir ?? dirname(key); path !== "/"; path = dirname(path))
      if (this.#blind.has(path)) return true;
    return false;
  }

  pairAt(key: string): Pair {
    return { before: stateIn(this.before, key), after: stateIn(this.after, key) };
  }

  changed(): Map<string, Pair> {
    const pairs = new Map<string, Pair>();
    for (const [key, state] of this.before) {
      const now = this.after.get(key) ?? NONE;
      if (!same(state, now) && !this.isHidden(key)) pairs.set(key, this.pairAt(key));
      if (state.type === "repository" && now.type === "repository") this.#addLostObjects(pairs, key, state, now);
    }
    for (const key of this.after.keys())
      if (!this.before.has(key) && !this.isHidden(key)) pairs.set(key, this.pairAt(key));
    return pairs;
  }

  #addLostObjects(pairs: Map<string, Pair>, key: string, { objects }: State, now: State): void {
    if (objects?.gitDir !== pathOfKey(key) || objects.listing === now.objects?.listing) return;
    if (missingObjects(this.store, objects).length === 0) return;
    pairs.set(gitKey(objects.gitDir, `objects/${objects.listing}`), {
      before: { type: "objects", complete: true, objects },
      after: { type: "objects", complete: false },
    });
  }

  /** What happened to things that have no image. */
  async hazards(changed: Map<string, Pair>): Promise<Hazard[]> {
    const [lost, unsure] = [[] as string[], [] as string[]];
    const deadline = Date.now() + LONGEST_LOOK_MS;
    for (const path of [...this.#blind].filter((one) => isAtStake(this.extent, one))) {
      const { before, after } = this.pairAt(path);
      const why = omissionOf(before) ?? omissionOf(after) ?? FOR_SIZE;
      const isSameFolder = after.type === "folder" && inodeOf(before) === inodeOf(after);
      const wasChanged = isSameFolder ? await changedSince(path, this.extent.takenAt, deadline) : true;
      if (wasChanged) lost.push(`${shown(path)} ${why}, so undo leaves what happened in it`);
      else if (wasChanged === undefined) unsure.push(`${shown(path)} ${why}, and may have changed`);
    }
    for (const [key, { before, after }] of changed) {
      if (!isAtStake(this.extent, key)) continue;
      const name = shown(key.replace("//", "/"));
      if (before.type === "device") lost.push(`${name} was a device, which has no image`);
      else if (before.type === "file" && before.omitted) lost.push(`${name} was changed, and ${before.omitted}`);
      else if (before.type === "file" && before.shared && inodeOf(before) === inodeOf(after))
        lost.push(`${name} has a hard link that was not saved, which keeps the change`);
      else if (before.type === "repository" || before.type === "objects") {
        const gone = before.objects ? missingObjects(this.store, before.objects) : [];
        const why = gone.find(([, { omitted }]) => omitted)?.[1].omitted;
        if (why) lost.push(`objects were removed from ${shown(pathOfKey(key))}, and one of them ${why}`);
      }
    }
    return [...hazardsOf("uncaptured", lost), ...hazardsOf("unproven", unsure)];
  }
}

/** The part of a change that an undo can take back, if there is one. */
export function reversible({ before, after }: Pair): Pair | undefined {
  if (before.type === "socket") before = NONE;
  if (before.type === "device" || same(before, after)) return undefined;
  const isStillFolder = before.type === "folder" && after.type === "folder";
  if (omissionOf(before) && !isStillFolder) return undefined;
  return before.type === "none" && after.type === "folder" && after.omitted ? undefined : { before, after };
}

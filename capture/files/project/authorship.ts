import type { NewChange } from "../../../ledger/actions/journal-intents.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import { grouped } from "../../journal/plan.ts";
import { inodeOf, omissionOf, same, type State } from "../state.ts";
import { isBelow } from "../paths.ts";
import { parseGitKey } from "../git/layout.ts";
import { type Difference, type Pair, reversible, stateIn } from "./difference.ts";
import type { Checkpoint, Records } from "./records.ts";
import type { Snapshot } from "./scan.ts";
import { covers, type Extent, isAtStake, isNamed, withEffects } from "./scope.ts";
import { Traces } from "./traces.ts";

/** How it is known that the action is over: its host said so, its agent went on at once, or not at all. */
export type Ending = "reported" | "implied" | "unheard";

export interface FileChange extends NewChange {
  before: State;
  /** Null where someone else may have made the change. */
  after: State | null;
}

type Piece = Pair & { span: [number, number] };

/** An open action that is older than this has most likely ended unheard. */
const LIVE_MS = 600_000;

export const targetOf = (key: string): string => JSON.stringify(key);
export const keyOf = (target: string): string => JSON.parse(target);

const bare = ({ span: _span, seen: _seen, ...state }: State): State => state;

/** 2 if the action named the path, 1 if it may have written there. */
function stakeIn(extent: Extent, key: string): number {
  if (!covers(extent, key) || !isAtStake(extent, key)) return 0;
  const touches = extent.touches.filter((touch) => touch !== extent.root && !isBelow(extent.root, touch));
  return isNamed({ touches }, key) ? 2 : 1;
}

/** The steps from `before` to `after` that the changes on record do not account for. */
function unclaimed({ before, after }: Pair, claims: Piece[], from: number, to: number): Piece[] {
  const pieces: Piece[] = [];
  let [state, time] = [before, from];
  for (const claim of claims.toSorted((a, b) => a.span[1] - b.span[1])) {
    if (claim.span[0] > time) pieces.push({ before: state, after: claim.before, span: [time, claim.span[0]] });
    [state, time] = [claim.after, claim.span[1]];
  }
  return [...pieces, { before: state, after, span: [time, to] }];
}

/** Shares out a difference among the actions that were open at the time, and whoever else was at work. */
export class Authorship {
  readonly #disputed = new Set<string>();
  readonly #rivals: { extent: Extent; isOwnRun: boolean; baseline: () => Snapshot }[] = [];

  constructor(
    private readonly ledger: Ledger,
    private readonly records: Records,
    private readonly checkpoint: Checkpoint,
    private readonly run: string,
  ) {}

  async changesIn(difference: Difference, changed: Map<string, Pair>, ending: Ending): Promise<FileChange[]> {
    const { extent } = this.checkpoint;
    const [claims, now] = [await this.#claims(), Date.now()];
    const pairs = new Map(changed);
    for (const key of claims.keys()) {
      const isListing = parseGitKey(key)?.name.startsWith("objects/");
      if (!pairs.has(key) && !isListing && covers(extent, key) && !difference.isHidden(key))
        pairs.set(key, difference.pairAt(key));
    }
    if (pairs.size > 0) await this.#findRivals();
    // A file without an image that was only moved is the last copy of itself.
    const unsaved = new Set([...pairs.values()].flatMap(({ before }) => (omissionOf(before) ? [markOf(before)] : [])));
    const traces = new Traces(this.records.store, this.checkpoint, changed, now);
    const changes: FileChange[] = [];
    for (const [key, pair] of pairs) {
      if (pair.after.type === "file" && unsaved.has(markOf(pair.after))) continue;
      for (const { span, ...piece } of unclaimed(pair, claims.get(key) ?? [], extent.takenAt, now)) {
        const step = reversible(piece);
        const author = step && this.#authorOf(key, step, ending, () => traces.showAuthor(key, step, span[1]));
        if (!step || author === "other") continue;
        const { before, after } = step;
        const target = targetOf(key);
        if (author === "self") changes.push({ target, before: { ...before, span }, after });
        else changes.push({ target, before: { ...before, span, seen: after }, after: null });
      }
    }
    return changes;
  }

  #authorOf(
    key: string,
    { before, after }: Pair,
    ending: Ending,
    hasTraces: () => boolean,
  ): "self" | "other" | "unsure" {
    const { extent } = this.checkpoint;
    const stake = stakeIn(extent, key);
    let isDisputed = this.#disputed.has(key) && stake < 2;
    for (const rival of this.#rivals) {
      const theirs = stakeIn(rival.extent, key);
      if (theirs === 0 || theirs < stake) continue;
      const baseline = stateIn(rival.baseline(), key);
      if (theirs > stake && same(baseline, before)) return "other";
      if (!rival.isOwnRun && !same(baseline, after)) isDisputed = true;
    }
    if (stake === 0) return ending === "reported" ? "unsure" : "other";
    if (isDisputed) return "unsure";
    if ((ending === "reported" || (ending === "implied" && stake === 2)) && hasTraces()) return "self";
    // Bringing back what was removed destroys nobody's work.
    return (after.type === "none" || after.type === "objects") && isNamed(extent, key) ? "self" : "unsure";
  }

  /** What has gone to the journal since the checkpoint was taken, this action's earlier changes included. */
  async #claims(): Promise<Map<string, Piece[]>> {
    const { takenAt } = this.checkpoint.extent;
    const claims: (Piece & { key: string })[] = [];
    for (const action of this.records.recordedSince(takenAt)) {
      const isOwnRun = (await this.ledger.action(action))?.run === this.run;
      for (const change of await this.ledger.journal.changesOf(action, Number.MAX_SAFE_INTEGER)) {
        const [key, before, after] = [keyOf(change.target), change.before as State, change.after as State | null];
        if (!before.span || before.span[1] <= takenAt) continue;
        const left = change.progress === "reverted" ? before : (after ?? before.seen ?? before);
        if (after === null && !isOwnRun) this.#disputed.add(key);
        else claims.push({ key, before: bare(before), after: bare(left), span: before.span });
      }
    }
    return grouped(claims, ({ key }) => key);
  }

  async #findRivals(): Promise<void> {
    for (const { action, extent, snapshot, encloses } of this.records.open()) {
      if (encloses) continue;
      if (action === this.checkpoint.action || snapshot === null || extent.takenAt < Date.now() - LIVE_MS) continue;
      const { status, run, effects = [] } = (await this.ledger.action(action)) ?? {};
      let loaded: Snapshot | undefined;
      const baseline = () => (loaded ??= this.records.load(snapshot));
      if (status === "pending")
        this.#rivals.push({ extent: withEffects(extent, effects), isOwnRun: run === this.run, baseline });
    }
  }
}

const markOf = (state: State): string =>
  state.type === "file" ? `${inodeOf(state)} ${state.size} ${state.mtime}` : state.type;

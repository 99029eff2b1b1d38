import type { Action } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Conflict, Values } from "../undo-plan.ts";

/** What one action did to one target: an object, a file, a ref. States are plain JSON, and the ledger stores them. */
export interface Change<State = unknown> {
  /** Names the target within its resource. The driver chooses the spelling, and must never change it. */
  target: string;
  /** With its image. A target that does not exist has a state too, so this is never null. */
  before: State;
  /** Null until the outcome is known. */
  after: State | null;
}

/** One target's way back, or forward again, across all the changes that are being reversed. */
export interface Move<State = unknown> {
  target: string;
  current: State;
  wanted: State;
  /** The changes that it reverses, in the order in which they were made. */
  changes: (Change<State> & { action?: string })[];
  /** Every recorded state of the target, for a `wanted` whose image is held by another of them. */
  known: State[];
  direction: "undo" | "redo";
  /** Grows with the time of the last of those changes. */
  position: number;
}

/** Why a move cannot be made. No choice of `--on-conflict` forces it. */
export interface Obstacle extends Pick<Conflict, "kind" | "reason"> {
  target: string;
}

export interface Label {
  /** What a person calls one of these: "object", "file". */
  noun: string;
  /** What holds it: "s3://reports", a project's folder. */
  place: string;
  key: Values;
}

/** An action that was sent, and whose sender never said how it ended. */
export interface Unsettled<State = unknown, Intent = unknown> {
  action: string;
  /** What the sender left to recognise its effect by. */
  intent: Intent;
  changes: Change<State>[];
  /** How long ago the sender was last heard of. */
  silentMs: number;
  /** By target, the next change that any run made to it. */
  following?: ReadonlyMap<string, Change<State>>;
}

/** `applied` lists the changes that happened, each with its `after`. */
export type Outcome<State = unknown> =
  | { outcome: "applied"; changes: Change<State>[] }
  | { outcome: "not-applied" }
  | { outcome: "unknown"; reason: string };

/** Thrown by `restore` when the target turned out to have changed since it was observed. Nothing was written. */
export class Overtaken extends Error {}

/** Something was written, and is not what it should be. */
export class Mismatch extends Error {}

/** When an action's images were saved, and when they expire, in milliseconds since 1970. */
export interface Retention {
  from: number;
  until: number;
}

/** Held by an undo, and by whoever adds to an action that is ongoing. */
export const JOURNAL_LEASE = "journal-reversal";

/** For detached actions, which stay pending with no lease, and whose changes are found by looking. */
export interface Ongoing<State = unknown> {
  /** What it has changed beyond what is on record. Reads only. Undefined if that can no longer be told. */
  peek(action: string): Promise<Change<State>[] | undefined>;
  /** Puts those changes on record, under the journal's lease. Unless it `closes`, more may follow. */
  record(action: string, closes: boolean): Promise<void>;
}

/** What the journal needs of a resource that has no transactions of its own. */
export interface Driver<State = unknown, Intent = unknown> {
  /** The target as it is now. Reads only, and saves no image. */
  observe(target: string): Promise<State>;
  /**
   * Reads only. For the monitor: of these targets, each with the state that it was left in, the present states that a
   * few requests can give. The others are observed one by one.
   */
  observeMany?(left: ReadonlyMap<string, State | null>): Promise<ReadonlyMap<string, State>>;
  /** Equal for two states exactly when nobody changed the target in between. Images play no part in it. */
  identity(state: State): string;
  /** Whether `current` has the content of `wanted` although their identities differ. It may have to read both. */
  holds(move: Move<State>): Promise<boolean>;
  /**
   * Reads only. Finds lost images, and what other targets stand in the way. It gets all the moves on its resource, and
   * every change in their scope, even those that have been reversed or that cancel out.
   */
  obstacles(moves: Move<State>[], recorded: readonly Change<State>[]): Promise<Obstacle[]>;
  /** Moves run in ascending stages, and those of one stage side by side. */
  stage(move: Move<State>): number;
  /** `move.current` with an image, which belongs to `action`, so that the move can be taken back in its turn. */
  keep(move: Move<State>, action: string): Promise<State>;
  /** Makes the target `wanted`, checks it, and gives its new state. Safe to repeat after a kill. */
  restore(move: Move<State>): Promise<State>;
  /** Looks at the resource to learn what became of an action. It never sends the action again. */
  outcome(unsettled: Unsettled<State, Intent>): Promise<Outcome<State>>;
  /** Erases every image that belongs to these actions. */
  erase(actions: string[], why?: "expired" | "forgotten"): Promise<void>;
  /** For a write that the resource took and did not show yet: whether `current` is what it left, or is still to. */
  settlesAs?(expected: State, current: State): boolean;
  /** Reads only. What will remove the images that these moves need before they expire, as clauses for a person. */
  threats?(moves: Move<State>[], retentionOf: (move: Move<State>) => Retention | undefined): Promise<string[]>;
  /** An undo keeps nothing of what it removes, so a redo leaves its targets as they are. */
  skipsRedo?: boolean;
  ongoing?: Ongoing<State>;
  /** Orders one target's changes, where actions can overlap. */
  sequence?(change: Change<State>): number;
  /** Told of an action whose outcome the journal found to be `applied`. */
  settled?(action: Action, changes: readonly Change<State>[]): Promise<void>;
  /** Erases the images from before this time that a crash left without an action. */
  sweep?(before: Date, isKept: (action: string) => Promise<boolean>): Promise<void>;
  label(target: string): Label;
  /** For a person. Null where the target does not exist. */
  values(state: State): Values | null;
  /** The lines in which two states differ, where both are text. */
  patch?(target: string, before: State, after: State): string[] | undefined;
  close?(): Promise<void>;
}

/** One resource's part of the journal. */
export interface Journal {
  ledger: Ledger;
  /** The resource's id. */
  kind: string;
  driver: () => Promise<Driver>;
}

import type { Ledger } from "../ledger/ledger.ts";
import type { Action, RunIdentity } from "../ledger/actions/records.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "./undo-plan.ts";

export interface ActionFilter {
  /** With or without a schema. */
  table?: string;
  /** A row's key: its values joined by commas, or `column=value` pairs. */
  key?: string;
  since?: Date;
}

/** What a resource committed since a cursor. */
export interface Drained {
  runs: RunIdentity[];
  actions: Action[];
  /** Store it with the batch, and pass it to the next call. */
  cursor: string;
  more: boolean;
}

/** What undo, the monitor and retention know of anything that an agent can damage. */
export interface Resource {
  /** Brings the ledger up to date with what really happened. Safe to repeat and to race. */
  sync(ledger: Ledger): Promise<void>;
  /** Reads only, and takes no lock that a writer would wait for. */
  planUndo(request: UndoRequest): Promise<UndoPlan>;
  /** Plans again under locks and applies it, unless it is blocked. Atomic, or else safe to kill and repeat. */
  applyUndo(request: UndoRequest): Promise<UndoResult>;
  /** Ends the runs' connections and waits until they are gone. Returns how many there were. */
  disconnect(runs: string[]): Promise<number>;
  /** The rows that an action changed, from before to after. */
  rowsOf(action: string, limit: number): Promise<RowChange[]>;
  /** The ids of the actions that changed matching rows, oldest first. */
  findActions(filter: ActionFilter): Promise<string[]>;
  /**
   * Erases, in small batches, the images whose own expiry has come by `now`, and returns how many actions lost theirs.
   * What belongs to no action, such as a cache, goes if it is from before `straysBefore`.
   */
  expire(now: Date, straysBefore?: Date): Promise<number>;
  /** Erases the runs' images and statements. Returns how many actions lost theirs. */
  forget(runs: string[]): Promise<number>;
  close(): Promise<void>;
}

// What an undo is asked, and what it answers, on any resource.
import { hash } from "node:crypto";
import type { ActionScope } from "../ledger/actions/records.ts";

export const MOST_CONFLICTS = 1000;

export type OnConflict = "abort" | "skip" | "overwrite";

/** A person's choice for one conflict: leave the later value, put the old one back, or take the agent's amount off it. */
export type Resolution = "keep" | "restore" | "subtract";

/** A part of what the actions changed. */
export interface Selection {
  /** With or without a schema, or buckets. */
  tables?: string[];
  columns?: string[];
  /** SQL about a row of the one table, which holds before or after the agent's change. */
  where?: string;
}

/** A row's values as the resource prints them, by column. */
export type Values = Record<string, string | null>;

export interface RowChange {
  table: string;
  /** Null for a table without a key. */
  key: Values | null;
  /** Null where the row does not exist. */
  from: Values | null;
  to: Values | null;
  /** For a text file: the lines that differ, as in a unified diff. */
  patch?: string[];
}

export type ConflictKind =
  | "cell-rewritten"
  | "row-edited"
  | "row-gone"
  | "key-taken"
  | "unique-taken"
  | "parent-gone"
  | "child-gained"
  | "check-fails"
  | "column-converted"
  | "half-skipped"
  | "object-changed"
  | "name-taken"
  | "in-use"
  | "table-lost"
  | "images-gone"
  | "record-lost"
  | "no-inverse"
  | "outcome-unknown"
  | "rejected";

export interface Conflict {
  /** Where it has one already. */
  id?: string;
  kind: ConflictKind;
  /** A clause for a person. */
  reason: string;
  table: string | null;
  key: Values | null;
  /** The row before the agent's change, as the agent left it, and as it is now. */
  before: Values | null;
  agent: Values | null;
  current: Values | null;
  /** The resolutions that would settle it, where there are more than `keep`. */
  choices?: Resolution[];
}

/** It leaves out the present values, so that it outlasts the application's other writes to the row. */
export const conflictId = ({ id, kind, reason, table, key, before, agent }: Conflict): string =>
  id ??
  `cf_${hash("sha256", JSON.stringify([kind, table, key ?? [before, agent, before ?? agent ?? reason]])).slice(0, 12)}`;

export interface Progress {
  phase: string;
  done: number;
  total: number;
}

export interface UndoRequest extends ActionScope {
  direction: "undo" | "redo";
  /** By resource, how many of these actions the ledger knows to have saved images. Those that it lacks are lost. */
  captured?: Record<string, number>;
  onConflict: OnConflict;
  /** Winds stamps back, removes the run's rows from logs, and fires no trigger. */
  exact?: boolean;
  selection?: Selection;
  /** By `conflictId`. Other conflicts follow `onConflict`. */
  resolutions?: ReadonlyMap<string, Resolution>;
  /** For the monitor's plan: leave out the checks of schema changes that would read whole tables, and give way to locks. */
  definitionsOnly?: boolean;
  onProgress?: (progress: Progress) => void;
  /** Called once for each transaction that keeps the undo waiting, with a clause for a person. */
  onBlocked?: (blocker: string) => void;
  /** How long it goes on trying for locks. A minute by default. */
  patienceMs?: number;
}

/** What an undo does to the objects of one bucket, or the files of one project. */
export interface PlaceCount {
  /** What one of them is called: "object", "file". */
  noun: string;
  place: string;
  restored: number;
  replaced: number;
  removed: number;
}

/** How an undo of rows meets the tables' own triggers, and their other users. */
export interface RevertPlan {
  /** Columns that move forward, and are no conflict. */
  stamps: { table: string; column: string; because: "policy" | "trigger" | "name" }[];
  /** Tables whose rows stay. In a plan, `appended` is the drill's estimate, or null if there is none. */
  logs: { table: string; because: "policy" | "drill" | "name"; kept: number; appended: number | null }[];
  /** `silenced` says why one does not fire. */
  triggers: { table: string; trigger: string; silenced: string | null }[];
  /** Changes that the table's triggers do not see. */
  unannounced: { table: string; rows: number }[];
  /** Locks on whole tables. The changed rows are locked in any case. */
  locks: { table: string; blocks: "writers" | "readers and writers"; reason: string }[];
}

export interface UndoPlan {
  /** How many actions it takes back. Zero when there is nothing left to do. */
  actions: number;
  /** How many of those stay partly undone. */
  actionsLeft?: number;
  /** How many transactions it takes, where the database's locks do not fit in one. */
  steps?: number;
  tables: { table: string; inserted: number; updated: number; deleted: number }[];
  /** The same for what is not a row. */
  places?: PlaceCount[];
  revert?: RevertPlan;
  /** The ids of the resolutions that met their conflict. */
  resolved?: string[];
  /** The first few changes that the undo makes. */
  sample: RowChange[];
  /** The DDL that it runs, in order. */
  schema: string[];
  /** What a person should know of the result, or of what a dry run could not check. */
  notes: string[];
  /** What will remove images that it needs, before their expiry. */
  threats?: string[];
  /** The actions of which an image has gone by accident, where the resource can tell which they are. */
  damaged?: string[];
  /** The first `conflictCount` or 1,000, whichever is fewer. Under `skip` these are what is left as it is. */
  conflicts: Conflict[];
  conflictCount: number;
  /** True when the conflicts stop the undo: always under `abort`, and under `overwrite` when a constraint would break. */
  blocked: boolean;
}

/** A plan with `definitionsOnly` gave way to someone else's lock, or to what the message says. */
export class Locked extends Error {}

export interface UndoResult extends UndoPlan {
  applied: boolean;
  /** It was stopped after part of it had been done. Running it again does the rest. */
  partial?: boolean;
}

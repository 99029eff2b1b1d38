// What `belay impact` asks of a resource, and what it answers.
import type { RowChange, UndoRequest } from "./undo-plan.ts";

export interface AffectedRow {
  /** `unsure`: it refers to a damaged row, and nothing tells whether it was written while the damage stood. */
  finding: "edited" | "referencing" | "unsure" | "announced";
  table: string;
  /** Its transaction was open as the damage began or ended, so it may have seen either value. */
  overlapping?: boolean;
  /** An edit goes from what the run left to what others made of it. Most rows are only counted, and never parsed. */
  read(): RowChange;
}

export interface ImpactRequest extends Pick<UndoRequest, "runs" | "since" | "until" | "selection"> {
  /** Narrows it to these actions of the runs. */
  actions?: string[];
  /** Gets each row once, in batches. */
  onRows(rows: AffectedRow[]): Promise<void>;
}

/** What the rows that were found cover. */
export interface ImpactScope {
  /** When the damage began. Null if there was none. */
  since: string | null;
  /** When the last of it was undone. Null while any stands. */
  until: string | null;
  /** What could not be seen, as clauses for a person. */
  unseen: string[];
}

export interface TracedImpact extends ImpactScope {
  /** How many of the actions it knows to have saved images. Any more that the ledger knows of are lost. */
  captured: number;
}

import type { Effect, Hazard } from "../../../oracle/effect.ts";

/** How a connection reads the bytes of a query. The names are Postgres's own. */
export interface Dialect {
  clientEncoding: string;
  serverEncoding: string;
  standardConformingStrings: boolean;
}

export const USUAL_DIALECT: Dialect = {
  clientEncoding: "UTF8",
  serverEncoding: "UTF8",
  standardConformingStrings: true,
};

export interface SavepointControl {
  kind: "savepoint" | "release" | "rollback-to";
  savepoint: string;
}

export type TransactionControl =
  | { kind: "begin" }
  | SavepointControl
  | { kind: "commit" | "rollback"; chain: boolean }
  | { kind: "prepare" | "commit-prepared" | "rollback-prepared"; gid: string };

/** Where one statement lies in its query. */
export interface Span {
  /** Byte offsets into the query as the client sent it. */
  start: number;
  end: number;
  /** How many characters come before it, which is the unit of an error's position. */
  charactersBefore: number;
}

/** The columns that a statement sets on existing rows of one table. */
export interface Assignment {
  /** The OID of a table that stores rows: a partitioned parent is given as its partitions. */
  relation: number;
  /** Set as `col = col ± expr` and in no other way, by the statement or by a BEFORE trigger. */
  deltas: string[];
  /** Set in any other way. `all` when the statement can insert or delete rows. */
  others: string[] | "all";
}

/** What a probe of a statement has to find out. */
export interface ProbeRequest {
  /** All that it does, and not only where it leaves sequences. */
  observes: boolean;
  /** Its text has an UPDATE or a DELETE without a WHERE, of a table that is named at run time. */
  lacksWhere: boolean;
  /** The routines that call `setval`, by OID. */
  routines: string[];
  /** The sequences that it can set, or none if it can set any. */
  sequences: string[];
}

/** The creation, rename or drop of a database that is the run's own. */
export interface OwnChange {
  op: "create" | "alter" | "drop";
  name: string;
  newName?: string;
}

/** What a statement will do, from its text and the catalog. */
export interface Classification {
  /**
   * `read` changes nothing, and is relayed as bytes.
   * `session` changes only the connection or housekeeping state: SET, LISTEN, LOCK, PREPARE, VACUUM, transaction control.
   * `write` may change lasting data or write to the catalog, so its transaction is proved before it commits.
   */
  kind: "read" | "session" | "write";
  effects: Effect[];
  hazards: Hazard[];
  /** Those of the hazards that fall away if the change of schema is captured. */
  schemaHazards: Hazard[];
  /** Must not be put inside a BEGIN of ours: VACUUM, CREATE INDEX CONCURRENTLY, a procedure that commits. */
  standalone: boolean;
  /** May change what later statements mean: SET, set_config, DDL, DISCARD, code that could not be followed. */
  invalidatesCache: boolean;
  /** May release the session's advisory locks, Belay's among them: DISCARD ALL, `pg_advisory_unlock_all`. */
  releasesAdvisoryLocks: boolean;
  /** The OIDs of the user routines whose bodies were followed. Their owners may replace them at any time. */
  routines: number[];
  /** The text of the routines, prepared statements and cursors that were followed. A name may come to mean another. */
  code: { routines: string[]; stored: string[] };
  /** Changes a scratch database, which only a freeze objects to. */
  writesScratch: boolean;
  /** What it does to a database of the run's own that the ledger has to follow. */
  ownChange?: OwnChange;
  /** May write a table that has no capture trigger yet, or tables that cannot be named in advance. */
  needsArming: boolean;
  /** The OIDs of those among them that are known. */
  unarmed: number[];
  /** It adds to a table that has no parent and no child, and rewrites no row there. */
  takesAdditions?: boolean;
  /** The sequences that it names to `setval`. */
  setsSequences: string[];
  /** Its hazards are complete only once it has been run and rolled back. */
  probe?: ProbeRequest;
  /** `unknown` when it may also set columns that are not listed, other than from inside a trigger. */
  assignments: Assignment[] | "unknown";
}

/**
 * Calls `belay.describe(request, current_schemas(true))` on the agent's own connection, which alone sees its search
 * path, temporary objects, prepared statements and uncommitted definitions. Request and answer are JSON.
 */
export type Describe = (request: object) => Promise<unknown>;

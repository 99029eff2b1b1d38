import type { z } from "zod";
import type { Logger } from "../../base/log.ts";
import type { Settings } from "../../base/settings.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Preview } from "../../ledger/approvals/approvals.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Evidence } from "../../oracle/assess.ts";
import type { Effect, Entry } from "../../oracle/effect.ts";
import type { Gatekeeper } from "../path/gatekeeper.ts";

/** What kinds work with. Whoever made these closes them. */
export interface KindParts {
  settings: Settings;
  ledger: Ledger;
  log: Logger;
  /** Throws where no database is protected. */
  database: () => Promise<ProtectedDatabase>;
  /** The settings once the database and the object store can be reached, with `backendUrl` and `s3` filled in. */
  reachable: (what: "database" | "store") => Promise<Settings>;
}

/** One effect as it was asked for. It is stored as JSON, and an approval binds all of it. */
export interface Spec {
  kind: string;
}

/**
 * What an effect depends on or changes, from the general to the particular: `["postgres", "shop", "public", "orders"]`,
 * `["s3", "reports", "q3.csv"]`, `["file", "srv", "app"]`. Two overlap if one starts with the other.
 */
export type Scope = readonly string[];

export interface PendingEffect<S extends Spec = Spec> {
  spec: S;
  run: string;
  /** The id that the effect's action will have in the ledger. Its images bear it from the start. */
  action: string;
}

/** What came of running an effect on its restored image. It is stored as JSON, and may be used by another process. */
export interface Rehearsal<Saved = unknown> {
  /** As measured, so with what cascades and triggers reach. */
  scopes: Scope[];
  /** What `liveState` gave before it. */
  before: string;
  /** A digest of the state that the effect left in isolation. It covers no generated value, such as `now()`. */
  after: string;
  /** Policy rules judge these. */
  effects: Effect[];
  /** The paths that those stand for, which are too many to show. Rules judge them too. */
  reaches?: { op: string; path: string }[];
  /** Any hazard or failed obligation in it refuses the manifest, unless the hazard is `unproven`. */
  evidence: Evidence;
  /** A few of the changes, for the approver. */
  rows?: Preview["rows"];
  /** Whatever else the kind needs later, such as where its image is. */
  saved: Saved;
}

export type Prepared<S extends Spec = Spec, Saved = unknown> = PendingEffect<S> & Rehearsal<Saved>;

export interface Execution {
  /** For this kind's entry and the manifest's run. `gatekeeper.begin(record, intent)` records a journal action. */
  gatekeeper: Gatekeeper;
  /** Judged and approved already, with the manifest's approval in it. */
  record: ActionRecord;
  /** For a resource that names its own actions: call it before the effect can take hold. */
  recordAs: (action: string) => Promise<void>;
  /** Durably replaces `saved`, with what `outcome` needs to recognise the effect, and is known only now. */
  amend?: (saved: unknown) => Promise<void>;
}

/** `applied`: the expected result is there. `not-applied`: nothing changed. `diverged`: neither. */
export type Outcome = "applied" | "not-applied" | "diverged";

/**
 * Rehearses and executes one kind of effect. Its images, its outcome and its undo are its resource's business. Errors
 * meant for a person are `UsageError`, `Refused` or `Failure`.
 */
export interface Executor<S extends Spec = Spec, Saved = unknown> {
  /** Captures, restores the image in isolation, and runs the exact effect there. It leaves nothing live changed. */
  prepare(effect: PendingEffect<S>): Promise<Rehearsal<Saved>>;
  /** Reads the image again, and says what is wrong with it. */
  imageFault(prepared: Prepared<S, Saved>): Promise<string | undefined>;
  /** A digest of the live state. Equal to `before` for as long as nothing that the effect depends on changes. */
  liveState(prepared: Prepared<S, Saved>): Promise<string>;
  /**
   * Does it, as the action `prepared.action` of `prepared.run`, which `Resource.applyUndo` can then reverse. It is
   * called at most once. The action must be on record before, or atomically with, the change.
   */
  execute(prepared: Prepared<S, Saved>, execution: Execution): Promise<void>;
  /**
   * For an effect whose resource cannot tell how it ended, in place of `Resource.outcomeOf`. Asked after `execute` has
   * returned, thrown or been killed, perhaps in another process. It settles the action's record, and sends nothing.
   */
  outcome?(prepared: Prepared<S, Saved>): Promise<Outcome>;
  close?(): Promise<void>;
}

export interface KindDefinition<S extends Spec = Spec> {
  /** The value of `kind` in a spec. */
  name: S["kind"];
  entry: Entry;
  /** The id of the resource that it changes. */
  resource(spec: S): string;
  /** Strict, and with `kind` as a literal. */
  spec: z.ZodType<S>;
  /** The exact effect, for the approver: a statement, or a command line. */
  describe(spec: S): string;
  /** Throws if the spec may mean another database than the one that it would reach. */
  checkPlace?(spec: S, settings: Settings): void;
  /** For a spec with paths in it. `place` makes one absolute, and refuses one that the caller may not reach. */
  locate?(spec: S, place: (path: string, last: "follow" | "keep") => string): S;
  /** What is known before the rehearsal, so that one which a rule blocks is never begun. */
  foresee?(spec: S): Effect[];
  /** Why the rehearsal needs the role that undoes. An agent may not ask for it unless that role is its own. */
  adminWork?: string;
  /** Called once for each resource, with the first spec for it, so a slow library is best imported here. */
  open(parts: KindParts, spec: S): Promise<Executor<S>>;
}

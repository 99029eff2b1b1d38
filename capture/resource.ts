import type { Settings } from "../base/settings.ts";
import type { ActionScope } from "../ledger/actions/records.ts";
import type { KeyChange } from "../ledger/approvals/keys.ts";
import type { Head } from "../ledger/chain/chain.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { CommitKeys, Verified } from "../ledger/recovery/operation.ts";
import type { Entry } from "../oracle/effect.ts";
import type { ImpactRequest, TracedImpact } from "./impact.ts";
import type { SchemaDiff } from "./postgres/schema/diff.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "./undo-plan.ts";

/** Anything that an agent can damage and Belay can put back: a database, an object store, files. */
export interface Resource {
  /** Actions, effects and cursors name it by this. It is stored, so it never changes. */
  readonly id: string;
  readonly type: ResourceType;
  /** False where its settings are missing. It then fails only if the ledger holds changes to it. */
  readonly isConfigured: boolean;
  /** Run by a gateway before it serves. */
  prepare?(): Promise<void>;
  /** Brings the ledger up to date with what really happened. Safe to repeat and to race. */
  sync(ledger: Ledger): Promise<void>;
  /** What became of a commit whose answer was lost. */
  commitOutcome?(keys: CommitKeys): Promise<{ finding: Verified; reason: string }>;
  /** Waits until an action that was sent has ended, and settles its record. It never sends it again. */
  outcomeOf(action: string, ledger: Ledger): Promise<"applied" | "not-applied">;
  close(): Promise<void>;

  /** False only if it is certain that none of these actions changed it. */
  mayHaveChanged(scope: ActionScope): Promise<boolean>;
  /** Reads only, and takes no lock that a writer would wait for. */
  planUndo(request: UndoRequest): Promise<UndoPlan>;
  /** Plans again under locks and applies it, unless it is blocked. Atomic, or else safe to kill and repeat. */
  applyUndo(request: UndoRequest): Promise<UndoResult>;
  /** Plans as `planUndo` does and, unless that is blocked or empty, writes a script that applies it. */
  scriptUndo?(request: UndoRequest, write: (text: string) => Promise<void>): Promise<UndoPlan>;
  /** Ends the runs' connections and waits until they are gone. Returns how many there were. */
  disconnect(runs: string[]): Promise<number>;

  /** Finds what others did with the damage, and what it announced. Reads only, like `planUndo`. */
  impact?(request: ImpactRequest): Promise<TracedImpact>;

  /** The rows that an action changed, from before to after. */
  rowsOf(action: string, limit: number): Promise<RowChange[]>;
  schemaChangesOf?(action: string): Promise<SchemaDiff[]>;
  /** The ids of the actions that changed matching rows, oldest first. */
  findActions(filter: ActionFilter): Promise<string[]>;

  /**
   * Erases, in small batches, the images whose own expiry has come by `now`, and returns how many actions lost theirs.
   * What belongs to no action, such as a cache, goes if it is from before `straysBefore`.
   */
  expire(now: Date, straysBefore?: Date): Promise<number>;
  /** Where it keeps expiries itself: gives the images that have none one, so long after they were saved. */
  scheduleExpiry?(retentionMs: number): Promise<void>;
  /** Erases the runs' images and statements. Returns how many actions lost theirs. */
  forget(runs: string[]): Promise<number>;
  /** Erases the images that were saved ahead for an action that never took effect. Safe to repeat. */
  discard?(action: string): Promise<void>;

  /** Compares its images with the ledger, and changes nothing. With `folder`, those in a copy that `copyTo` made. */
  inventory(ledger: Ledger, depth: Depth, folder?: string): Promise<Inventory>;
  /** For images outside the home. */
  readonly marks?: Marks;
  /** Brings the ledger the records that it lacks. Safe to repeat. */
  importRecords?(ledger: Ledger): Promise<void>;
  /** For images in the home: copies them to the same place under `folder`, and gives the paths from there. */
  copyTo?(folder: string): Promise<string[]>;
  /** Takes them back from such a copy, and overwrites nothing. */
  fillFrom?(folder: string): Promise<void>;

  /** For a resource that its host suspends when it is idle. A gateway's background work goes through this. */
  resting?(ledger: Ledger): BackgroundWork;
}

/** What is known of a resource before it is opened. Every command loads these, so they import nothing slow. */
export interface ResourceType {
  /** The id of its one instance. */
  id: string;
  /** The entry whose actions are this resource's, unless they name another. */
  entry?: Entry;
  /** What recovery machines call a request through that entry, and the shipped machine for one whose answer is lost. */
  machine?: { tool: string; preset: string };
  /** Where its images lie, unless that is in the ledger. In the home, `name` is also the folder. */
  store?: { name: string; setting?: string };
  /** Any gateway on a shared ledger can reach it. Otherwise only the home that has its images can. */
  isShared?: boolean;
  /** Its changes are found by looking afterwards, so an action stays open until it has been compared. */
  findsChangesLater?: boolean;
  /** Its undo reports what it has no image of as conflicts, so that need not be listed again. */
  reportsGaps?: boolean;
  /** Connects to nothing. Undefined where there is none. Databases come with the site instead. */
  open?(site: Site): Resource | undefined;
}

/** What resources are opened with. */
export interface Site {
  ledger: Ledger;
  settings: Settings;
  /** By id, those that Belay runs itself, with the way to start one and get the settings that lead to it. */
  samples?: Partial<Record<string, () => Promise<Settings>>>;
  /** They are opened beforehand, since the SQL entry and `belay install` need more of them than this port. */
  databases?: Resource[];
  /** Told why one of several databases was passed over. */
  warn?: (message: string) => void;
}

export interface ActionFilter {
  /** With or without a schema. */
  table?: string;
  /** A row's key: its values joined by commas, or `column=value` pairs. */
  key?: string;
  since?: Date;
}

/** Whether images are only looked for, or also read and checked against their digests. */
export type Depth = "presence" | "content";

export interface Inventory {
  /** False when it holds nothing at all, so that filling it overwrites nothing. */
  exists: boolean;
  /** Actions whose images the ledger expects there, and that are gone. */
  lost: string[];
  /** Those whose images are there, and are not what was saved. */
  damaged: string[];
  /** Actions that it has a record of, which proves that they were applied. */
  recorded: string[];
  /** Actions that it has images of, and no record. */
  imaged: string[];
  /** Of every image, when they were read. */
  digest: string;
}

export const NO_IMAGES: Inventory = { exists: false, lost: [], damaged: [], recorded: [], imaged: [], digest: "" };

/** Where a ledger stood when it last met a store. It also holds what a restored ledger could not safely do without. */
export interface Mark extends Head {
  version: 1;
  /** Made up with the first mark, so that the store is known again at another address. */
  storeId: string;
  epoch: number;
  keys: KeyChange[];
  frozen: boolean;
}

/** Each installation leaves its own mark, by which a restore of either the ledger or the store is noticed. */
export interface Marks {
  /** The store's address. Null for a sample, which may be made anew at any time. */
  place: string | null;
  /** Unchecked. Undefined if there is none. */
  read(installation: string): Promise<unknown>;
  /** Never replaces a later mark. */
  write(installation: string, mark: Mark, ledger: Ledger): Promise<void>;
}

/** What a gateway's loops ask of a resource. */
export interface BackgroundWork extends Pick<Resource, "sync" | "expire"> {
  /** One round of the monitor, which calls `end` if all went well. */
  startRound(): Pick<Resource, "planUndo"> & { end?(): Promise<void> };
}

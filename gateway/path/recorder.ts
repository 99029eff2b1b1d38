import { resourceOfDatabase } from "../../base/database-settings.ts";
import { messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Logger } from "../../base/log.ts";
import { Stopwatch } from "../../base/measurements.ts";
import type { Settings } from "../../base/settings.ts";
import { PendingAction } from "../../capture/journal/pending.ts";
import { resourceOfEntry } from "../../capture/registry.ts";
import { expiryOf } from "../../ledger/actions/expiry.ts";
import type { Intent } from "../../ledger/actions/journal-intents.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { OutcomeKeys } from "../../ledger/recovery/machines.ts";
import type { Action, ActionRecord, ActionStatus } from "../../ledger/actions/records.ts";
import type { Band } from "../../oracle/assess.ts";
import type { Entry } from "../../oracle/effect.ts";
import type { Proof } from "../../oracle/proof.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision, Verdict } from "../../policy/verdict.ts";

export interface GateParts {
  settings: Settings;
  ledger: Ledger;
  /** The database, whose records reach the ledger late. */
  resource?: { sync(ledger: Ledger): Promise<unknown> };
  /** Set for SQL in any but the main database. */
  furtherDatabase?: string;
  policy: { readonly current: Policy };
  log: Logger;
  onAction: (action: { entry: Entry; database?: string; verdict: Verdict; band: Band; proof?: Proof | null }) => void;
}

/** `action` is the id that its images already bear. */
export type NamedIntent = Intent & { action: string };

/** Puts one run's actions in the ledger and the metrics. */
export class Recorder {
  readonly stopwatch: Stopwatch;

  constructor(
    readonly parts: GateParts,
    readonly entry: Entry,
    readonly run: string,
  ) {
    this.stopwatch = Stopwatch.for(entry);
  }

  /** A hold that was lifted counts as allowed. */
  count({ verdict, band, approval, proof }: Decision & Partial<Pick<ActionRecord, "approval" | "proof">>): void {
    const outcome = verdict === "hold" && approval ? "allow" : verdict;
    this.parts.onAction({ entry: this.entry, database: this.parts.furtherDatabase, verdict: outcome, band, proof });
    this.stopwatch.noteVerdict({ run: this.run, verdict: outcome, band });
  }

  /** For an action that no resource will record: written before it is sent, so that a crash cannot hide it. */
  async recordAhead(record: ActionRecord, id?: string): Promise<void> {
    await this.parts.ledger.recordAction(this.action(record, "committed", id));
    this.count(record);
  }

  /** For an action on a resource without transactions. */
  async begin(record: ActionRecord, { action: id, ...intent }: NamedIntent): Promise<PendingAction> {
    const images = intent.changes.length > 0 || intent.detached ? "kept" : "none";
    const pending = await PendingAction.begin(
      this.parts.ledger,
      { ...this.action(record, "pending", id), images },
      intent,
    );
    this.count(record);
    return pending;
  }

  /** Hands an action that no journal holds, and whose answer was lost, to a recovery machine. */
  recordUnknownOutcome(id: string, record: ActionRecord, request: string, keys: OutcomeKeys): Promise<void> {
    return this.parts.ledger.machines
      .open(this.action(record, "unknown", id), this.inThisDatabase(request), keys)
      .catch((error: unknown) => this.warn(`hold back the retry of action ${id}`, error));
  }

  /** A request that was lost before has gone through, so its losses no longer count against the run. */
  noteRetrySucceeded(request: string): Promise<void> {
    return this.parts.ledger.machines
      .noteSuccess(this.run, request)
      .catch((error: unknown) => this.warn("note that a retry succeeded", error));
  }

  async recordBlock(record: ActionRecord, id?: string): Promise<void> {
    const blocked = { ...record, verdict: "block" } as const;
    this.count(blocked);
    // Nothing was done, so the agent gets its refusal even if the ledger cannot take it.
    await this.parts.ledger
      .recordAction(this.action(blocked, "blocked", id))
      .catch((error: unknown) => this.warn("record a refusal", error));
  }

  /** The same statements are another request in another database. */
  inThisDatabase(request: string): string {
    const { furtherDatabase } = this.parts;
    return furtherDatabase ? digestOf(JSON.stringify([furtherDatabase, request])) : request;
  }

  warn(what: string, error: unknown): void {
    this.parts.log.warn(`Could not ${what}: ${messageOf(error)}`);
  }

  async sync(): Promise<void> {
    await this.parts.resource?.sync(this.parts.ledger);
  }

  action(record: ActionRecord, status: ActionStatus, id = newId("act")): Action {
    const [at, { furtherDatabase }] = [new Date().toISOString(), this.parts];
    return {
      ...record,
      id,
      run: this.run,
      entry: this.entry,
      resource: furtherDatabase ? resourceOfDatabase(furtherDatabase) : resourceOfEntry(this.entry),
      at,
      expiresAt: expiryOf(at, this.parts.settings.retentionMs),
      status,
      images: "none",
    };
  }
}

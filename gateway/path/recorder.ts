import { messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Logger } from "../../base/log.ts";
import type { Settings } from "../../base/settings.ts";
import { PendingAction } from "../../capture/journal/pending.ts";
import type { Resource } from "../../capture/resource.ts";
import { expiryOf } from "../../ledger/actions/expiry.ts";
import type { Intent } from "../../ledger/actions/journal-intents.ts";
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
  resource?: Resource;
  policy: { readonly current: Policy };
  log: Logger;
  onAction: (action: { entry: Entry; verdict: Verdict; band: Band; proof?: Proof | null }) => void;
}

/** Puts one run's actions in the ledger and the metrics. */
export class Recorder {
  constructor(
    readonly parts: GateParts,
    readonly entry: Entry,
    readonly run: string,
  ) {}

  /** A hold that was lifted counts as allowed. */
  count({ verdict, band, approval, proof }: Decision & Partial<Pick<ActionRecord, "approval" | "proof">>): void {
    this.parts.onAction({
      entry: this.entry,
      verdict: verdict === "hold" && approval ? "allow" : verdict,
      band,
      proof,
    });
  }

  /** For an action that no resource will record: written before it is sent, so that a crash cannot hide it. */
  async recordIntent(record: ActionRecord): Promise<void> {
    await this.parts.ledger.recordAction(this.action(record, "committed"));
    this.count(record);
  }

  /** For an action on a resource without transactions. `action` is its id, which its images already bear. */
  async begin(record: ActionRecord, { action: id, ...intent }: Intent & { action: string }): Promise<PendingAction> {
    const images = intent.changes.length > 0 || intent.detached ? "kept" : "none";
    const pending = await PendingAction.begin(
      this.parts.ledger,
      { ...this.action(record, "pending"), id, images },
      intent,
    );
    this.count(record);
    return pending;
  }

  /** Hands an action that no journal holds, and whose answer was lost, to a recovery machine. */
  doubt(id: string, record: ActionRecord, request: string, signs: OutcomeKeys): Promise<void> {
    return this.parts.ledger.machines
      .open({ ...this.action(record, "unknown"), id }, request, signs)
      .catch((error: unknown) => this.warn(`hold back the retry of action ${id}`, error));
  }

  async recordBlock(record: ActionRecord): Promise<void> {
    const blocked = { ...record, verdict: "block" } as const;
    this.count(blocked);
    // Nothing was done, so the agent gets its refusal even if the ledger cannot take it.
    await this.parts.ledger
      .recordAction(this.action(blocked, "blocked"))
      .catch((error: unknown) => this.warn("record a refusal", error));
  }

  warn(what: string, error: unknown): void {
    this.parts.log.warn(`Could not ${what}: ${messageOf(error)}`);
  }

  async currentLedger(): Promise<Ledger> {
    await this.parts.resource?.sync(this.parts.ledger);
    return this.parts.ledger;
  }

  action(record: ActionRecord, status: ActionStatus): Action {
    const at = new Date().toISOString();
    return {
      ...record,
      id: newId("act"),
      run: this.run,
      entry: this.entry,
      at,
      expiresAt: expiryOf(at, this.parts.settings.retentionMs),
      status,
      images: "none",
    };
  }
}

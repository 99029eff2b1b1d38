import type { Settings } from "../../base/settings.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Evidence } from "../../oracle/assess.ts";
import type { Effect } from "../../oracle/effect.ts";
import { decide } from "../../policy/gate.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision } from "../../policy/verdict.ts";
import { type Earlier, earlierAttempt } from "./unknown-outcomes.ts";
import { decisionOn, type Hold, type ApprovalBinding } from "./hold.ts";
import { Recorder } from "./recorder.ts";
import { holdBack, type Refusal, refuse, release } from "./refusals.ts";
import { blockedFor, mayWrite, OUT_OF_TOUCH, underBlockers, whileInTouch } from "./write-blockers.ts";

export type { GateParts } from "./recorder.ts";

/** The path that one run's actions take, whichever entry they come through: verdicts, refusals and the record. */
export class Gatekeeper extends Recorder {
  get settings(): Settings {
    return this.parts.settings;
  }

  get policy(): Policy {
    return this.parts.policy.current;
  }

  async judge(evidence: Evidence, effects: readonly Effect[]): Promise<Decision> {
    const { policy } = this;
    const measured = policy.needsRunRows && effects.some(({ rows }) => rows !== undefined);
    const total = async () => (await this.currentLedger()).committedRows(this.run);
    const runRows = measured ? await whileInTouch(this.parts.ledger, total) : 0;
    const decision = decide({ settings: this.settings.gate, policy, evidence, effects, runRows: runRows ?? 0 });
    if (runRows === undefined) return blockedFor(OUT_OF_TOUCH, decision);
    return evidence.changesData || evidence.hazards.length > 0 ? this.underFreeze(decision) : decision;
  }

  /** A fence, the run's containment and a ledger that is full or gone all act as a freeze does. */
  underFreeze(decision: Decision): Decision | Promise<Decision> {
    return underBlockers(this.parts.ledger, this.run, decision);
  }

  get mayWrite(): boolean {
    return mayWrite(this.parts.ledger, this.run);
  }

  earlierAttempt(request: () => string): Promise<Earlier | undefined> {
    return earlierAttempt(this.parts.ledger, this.run, request);
  }

  /** A request that was lost before has gone through, so its losses no longer count against the run. */
  noteSuccess(request: string): Promise<void> {
    return this.parts.ledger.machines
      .noteSuccess(this.run, request)
      .catch((error: unknown) => this.warn("note that a retry succeeded", error));
  }

  holdBack(earlier: Earlier, record: ActionRecord, outcome: string): Promise<Refusal | undefined> {
    return holdBack(this, earlier, record, outcome);
  }

  refuse(record: ActionRecord, outcome: string, binding?: ApprovalBinding): Promise<Refusal> {
    return refuse(this, record, outcome, binding);
  }

  release(record: ActionRecord, binding: ApprovalBinding): Promise<string | undefined> {
    return release(this, record, binding);
  }

  decisionOn(hold: Hold, signal: AbortSignal): ReturnType<typeof decisionOn> {
    return decisionOn(this.parts.ledger, hold, signal);
  }
}

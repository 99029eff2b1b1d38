import { Refused } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { Effect, Entry } from "../../oracle/effect.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Decision } from "../../policy/verdict.ts";
import { type Admission, Allowed, Blocked, Held } from "./admission.ts";
import { liftHold } from "./lift-hold.ts";
import { preview, type PreviewContext } from "./preview.ts";
import type { Proposal, Submission } from "./proposal.ts";
import { type GateParts, Recorder } from "./recorder.ts";
import { retryOf } from "./unknown-outcomes.ts";
import { mayWrite, writeBlockersOf } from "./write-blockers.ts";

export type { GateParts } from "./recorder.ts";

/** The path that one run's actions take, whichever entry they come through. */
export class Gatekeeper extends Recorder {
  readonly #context: PreviewContext = {
    settings: this.parts.settings,
    policy: this.parts.policy,
    furtherDatabase: this.parts.furtherDatabase,
    run: { id: this.run, ledger: this.parts.ledger, sync: () => this.sync() },
  };

  static async ofLiveRun(parts: GateParts, entry: Entry, run: string): Promise<Gatekeeper> {
    if ((await parts.ledger.run(run))?.revokedAt) throw new Refused(`run ${run} has been revoked`);
    return new Gatekeeper(parts, entry, run);
  }

  get settings(): Settings {
    return this.parts.settings;
  }

  get policy(): Policy {
    return this.parts.policy.current;
  }

  /** Whether it is known without waiting that a write whose verdict is cached would still be allowed. */
  get mayWrite(): boolean {
    return mayWrite(this.parts.ledger, this.run);
  }

  /** After a pause `mayWrite` is false until this has resolved. Undefined if there is nothing to wait for. */
  catchUp(): Promise<unknown> | undefined {
    const blockers = writeBlockersOf(this.parts.ledger);
    return blockers instanceof Promise ? blockers : undefined;
  }

  preview(action: Proposal): Promise<Decision> {
    return preview(this.#context, action);
  }

  /**
   * Judges the action, holds back a retry, and spends the approval that lifts a hold. Nothing is on record until the
   * entry calls `record()`, so that it can first roll back what a refused action has begun.
   */
  async admit(action: Submission): Promise<Admission> {
    const { statements, effects, hazards, proof = null, amend, digest } = action;
    const decision = await this.preview(action);
    const judged: ActionRecord = { statements, effects, hazards: [...hazards], proof, approval: null, ...decision };
    const record = amend ? await amend(judged) : judged;

    const retry =
      digest &&
      (await retryOf(this.parts.ledger, action.retriesAnyRun ? undefined : this.run, () =>
        this.inThisDatabase(digest()),
      ));
    if (retry?.objection || record.verdict === "block") return new Blocked(this, action, record, retry?.objection);
    if (record.verdict !== "hold" || record.approval) return new Allowed(this, action, record, retry?.digest);

    const terms = await action.whenHeld?.(record);
    const held = terms ? await liftHold(this, terms.record ?? record, terms) : record;
    return held.approval ? new Allowed(this, action, held, retry?.digest) : new Held(this, action, held, terms);
  }
}

/** A read that no rule objects to is counted, and needs neither a run nor a record. False for any other. */
export async function admitPlainRead(parts: GateParts, entry: Entry, effects: Effect[]): Promise<boolean> {
  const { settings, policy } = parts;
  const { verdict, band } = await preview({ settings, policy }, { changesData: false, hazards: [], effects });
  if (verdict === "allow") parts.onAction({ entry, verdict, band });
  return verdict === "allow";
}

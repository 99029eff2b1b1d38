import { messageOf } from "../../../base/errors.ts";
import type { Logger } from "../../../base/log.ts";
import type { Change, Outcome } from "../../../capture/journal/driver.ts";
import type { PendingAction } from "../../../capture/journal/pending.ts";
import { aftermath, observeAll } from "../../../capture/s3/aftermath.ts";
import type { Intent } from "../../../capture/s3/intent.ts";
import { placeOf, sameUpload, type State, urlOf } from "../../../capture/s3/state.ts";
import type { ObjectStore } from "../../../capture/s3/store.ts";
import type { Effect } from "../../../oracle/effect.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { writeBlocker } from "../../path/write-blockers.ts";
import { type Exchange, S3Error, type StoreReply } from "../exchange.ts";
import type { Operation } from "./classify.ts";
import { NOT_SENT } from "./denied.ts";
import { answerIn } from "./outcome-keys.ts";
import type { Survey } from "./survey.ts";

interface Parts {
  store: ObjectStore;
  log: Logger;
  gatekeeper: Gatekeeper;
  exchange: Pick<Exchange, "send" | "delivery">;
  operation: Operation;
  survey: Survey;
  pending: PendingAction;
  intent: Intent;
  /** For an upload that is streamed, whose digest is known only at its end. */
  unlessRetry?: () => Promise<string>;
}

/** These come from something between Belay and the store, which may still be at work. */
const NO_WORD = [502, 504];

/** Clients send a request again after a 503, and then it is captured anew. */
const overtaken = (what: string) =>
  new S3Error(
    503,
    "ServiceUnavailable",
    `belay: the request was not sent: ${what} changed while it was on its way. Send it again.`,
  );

function measured(effects: Effect[], changes: readonly Change<State>[]): Effect[] {
  const changed = new Set(changes.map(({ target }) => placeOf(target).key));
  return effects.map((effect) => (effect.rows && !changed.has(effect.key) ? { ...effect, rows: 0 } : effect));
}

/** Sends a write whose intent is on record, and records how it ended. */
export class Dispatch {
  #intent: Intent;

  constructor(private readonly parts: Parts) {
    this.#intent = parts.intent;
  }

  async run(): Promise<StoreReply> {
    let reply: StoreReply | undefined;
    try {
      return (reply = await this.parts.exchange.send({ beforeEnd: () => this.#lastLook() }));
    } finally {
      await this.#settle(
        await this.#outcome(reply).catch((error: unknown) => ({ outcome: "unknown", reason: messageOf(error) })),
      );
    }
  }

  async #lastLook(): Promise<void> {
    const { store, gatekeeper, exchange, operation, survey, pending } = this.parts;
    const { action } = pending;
    const blocker = await writeBlocker(gatekeeper.parts.ledger, [gatekeeper.run]);
    if (blocker) throw new S3Error(403, "AccessDenied", `belay: blocked: ${NOT_SENT}: ${blocker}`);
    const changed = await survey.changedSince();
    if (changed) throw overtaken(urlOf(changed));
    // The approval was for a copy of what the source held then.
    const { source } = operation;
    if (
      action.approval &&
      source &&
      survey.source &&
      !sameUpload(survey.source, await store.access.objects.head(source))
    )
      throw overtaken(urlOf(source));
    if (this.#intent.released) return;
    const digest = await this.parts.unlessRetry?.();
    const digests = this.#intent.write === "put" && { digests: exchange.delivery.digests };
    await pending.amend((this.#intent = { ...this.#intent, ...digests, digest, released: true }));
  }

  async #outcome(reply: StoreReply | undefined): Promise<Outcome<State>> {
    const { store, exchange, operation, survey, pending } = this.parts;
    const { changes } = survey;
    if (!exchange.delivery.complete) return { outcome: "not-applied" };
    const answer = reply && (await answerIn(reply, operation));
    if (answer) {
      try {
        const seen = await observeAll(store.access, this.#intent, answer, changes);
        return { outcome: "applied", changes: await aftermath(store.access, this.#intent, answer, seen) };
      } catch (error) {
        await pending.amend({ ...this.#intent, released: true, answer });
        throw error;
      }
    }
    if (reply && reply.status >= 300 && reply.status < 500) return { outcome: "not-applied" };
    const silentMs = reply && !NO_WORD.includes(reply.status) ? Infinity : 0;
    // The client will hear of a failure and may try again, whatever the store turns out to hold.
    if (silentMs === 0) await pending.holdBackRetry();
    return store.driver.outcome({ action: pending.action.id, intent: this.#intent, changes, silentMs });
  }

  async #settle(found: Outcome<State>): Promise<void> {
    const { store, log, pending, survey } = this.parts;
    const { id, effects } = pending.action;
    if (found.outcome === "unknown") {
      log.warn(`The outcome of action ${id} is not known yet: ${found.reason}`);
      return pending.unknown();
    }
    const tidy = (work: Promise<void>) =>
      work.catch((error: unknown) => log.warn(`Could not update the vault for action ${id}: ${messageOf(error)}`));
    if (found.outcome === "not-applied") {
      await pending.notApplied();
      return survey.casualties.length > 0 ? tidy(store.driver.erase([id])) : undefined;
    }
    const amended =
      survey.changes.length > 0 && this.#intent.write !== "other" ? { effects: measured(effects, found.changes) } : {};
    await pending.applied(found.changes, amended);
    if (found.changes.length > 0)
      await tidy(store.driver.settled({ ...pending.action, ...amended, status: "committed" }, found.changes));
  }
}

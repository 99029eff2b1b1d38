import { setTimeout as sleep } from "node:timers/promises";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import { refuses } from "../../../policy/verdict.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { deniedRefusal, type Refusal } from "../../path/refusals.ts";
import type { ApprovalBinding } from "../../path/hold.ts";
import { type Exchange, S3Error } from "../exchange.ts";

export const NOT_SENT = "the request was not sent";

export class Denied extends S3Error {
  constructor(readonly refusal: Refusal) {
    super(403, "AccessDenied", `${refusal.message}. ${refusal.detail} ${refusal.hint}`);
  }
}

export const refuse = async (
  gatekeeper: Gatekeeper,
  record: ActionRecord,
  binding?: ApprovalBinding,
): Promise<never> => {
  throw new Denied(await gatekeeper.refuse(record, NOT_SENT, binding));
};

/** Gives the record under which the request goes ahead, or refuses it. A signed approval is spent here. */
export async function clear(
  gatekeeper: Gatekeeper,
  exchange: Exchange,
  record: ActionRecord,
  bindingOf: () => Promise<ApprovalBinding>,
): Promise<ActionRecord> {
  if (record.verdict === "warn") exchange.warn(`belay: ${record.grounds.join("; ")}`);
  if (!refuses(record.verdict)) return record;
  if (record.verdict === "block") return refuse(gatekeeper, record);
  const binding = await bindingOf();
  // An approval must not be spent for a client that has given up.
  exchange.signal.throwIfAborted();
  const approval = await gatekeeper.release(record, binding);
  return approval ? { ...record, approval } : refuse(gatekeeper, record, binding);
}

/** BELAY_HOLD_WAIT: keeps a held request pending, with no lock and no image, and then starts it again. */
export async function withHoldWait<T>(
  gatekeeper: Gatekeeper,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  const { holdWaitMs } = gatekeeper.settings;
  let deadline: number | undefined;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const hold = error instanceof Denied && holdWaitMs > 0 ? error.refusal.hold : undefined;
      if (!hold || !(error instanceof Denied)) throw error;
      deadline ??= performance.now() + holdWaitMs;
      const waiting = new AbortController();
      // A longer delay would overflow, and fire at once.
      const patience = Math.min(Math.max(deadline - performance.now(), 1), 2 ** 31 - 1);
      const stop = () => waiting.abort();
      sleep(patience, undefined, { signal: AbortSignal.any([signal, waiting.signal]) }).then(stop, stop);
      const decision = await gatekeeper.decisionOn(hold, waiting.signal).finally(stop);
      if (!decision) throw error;
      if (decision === "denied") throw new Denied(deniedRefusal(hold.id, error.refusal.detail));
    }
  }
}

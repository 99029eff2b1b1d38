import { setTimeout as sleep } from "node:timers/promises";
import { signersOf } from "../../authority/approvals.ts";
import type { GateParts } from "./recorder.ts";
import { deniedRefusal, type Refusal } from "./refusals.ts";

const POLL_MS = 100;

/** BELAY_HOLD_WAIT, for one request: all its holds share one deadline. The entry holds no lock meanwhile. */
export class SignatureWait {
  #deadline: number | undefined;

  constructor(private readonly parts: Pick<GateParts, "settings" | "ledger">) {}

  /** The refusal that the client gets, or undefined if the request is to be tried again. `signal` ends the wait. */
  async after(refusal: Refusal, signal: AbortSignal): Promise<Refusal | undefined> {
    const [{ hold }, { ledger, settings }] = [refusal, this.parts];
    if (!hold) return refusal;
    this.#deadline ??= performance.now() + settings.holdWaitMs;
    while (performance.now() < this.#deadline) {
      await sleep(Math.min(POLL_MS, this.#deadline - performance.now()), undefined, { signal }).catch(() => {});
      if (signal.aborted) break;
      const status = await ledger.approvalStatus(hold.id);
      if (status === "denied") return deniedRefusal(hold.id, refusal.detail);
      // One that another connection has spent, or that was replaced, is asked for again.
      if (status !== "pending" || (await signersOf(ledger, hold)).length >= hold.needed) return undefined;
    }
    return refusal;
  }
}

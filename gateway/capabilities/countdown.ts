import { setTimeout as sleep } from "node:timers/promises";
import { Refused } from "../../base/errors.ts";
import type { Countdown } from "../../ledger/approvals/countdowns.ts";
import type { Ledger } from "../../ledger/ledger.ts";

const POLL_MS = 100;

/** Returns once the pause is over. Throws if a person cancelled, or the agent left. */
export async function countDown(ledger: Ledger, countdown: Countdown, announce: () => void, left: AbortSignal) {
  const { id, endsAt } = countdown;
  const remaining = () => Date.parse(endsAt) - Date.now();
  await ledger.startCountdown(countdown);
  announce();
  while (remaining() > 0 && !left.aborted && (await ledger.isCountingDown(id)))
    await sleep(Math.min(POLL_MS, Math.max(0, remaining())));
  if (!(await ledger.finishCountdown(id))) throw new Refused("a person cancelled it");
  if (left.aborted) throw new Refused("its caller left before it started");
}

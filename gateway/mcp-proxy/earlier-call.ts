import type { Ledger } from "../../ledger/ledger.ts";
import { earlierAttempt } from "../path/unknown-outcomes.ts";
import { SIDE_BY_SIDE_MS } from "./request.ts";

/**
 * An agent that repeats a call which is still unanswered has timed out by its own clock. `ofAnyRun` is for a proxy
 * that was given no run: it ends with its server, and the retry comes through the next one.
 */
export async function earlierCall(ledger: Ledger, run: string, digest: string, ofAnyRun = false) {
  await ledger.journal.handOverRepeated(run, digest, new Date(Date.now() - SIDE_BY_SIDE_MS));
  for (const { action, intent } of ofAnyRun ? await ledger.journal.lapsed() : [])
    if ((intent as { digest?: string } | null)?.digest === digest) await ledger.journal.handOver(action);
  return earlierAttempt(ledger, ofAnyRun ? undefined : run, () => digest);
}

import { canonical } from "../../capture/tool/select.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { SIDE_BY_SIDE_MS } from "./request.ts";

/** So many digits may not survive being read as a number. */
const LONG_NUMBER = /[:,[]\s*-?[\d.]{16}/;

/** A call's arguments, the same however they were laid out: a model that writes a call again may order its keys anew. */
export const spelling = (given: string): string => (LONG_NUMBER.test(given) ? given : canonical(JSON.parse(given)));

/**
 * An agent that repeats a call which is still unanswered has timed out by its own clock. `ofAnyRun` is for a proxy
 * that was given no run: it ends with its server, and the retry comes through the next one.
 */
export async function giveUpOnUnanswered(ledger: Ledger, run: string, digest: string, ofAnyRun = false) {
  await ledger.journal.handOverRepeated(run, digest, new Date(Date.now() - SIDE_BY_SIDE_MS));
  for (const { action, intent } of ofAnyRun ? await ledger.journal.lapsed() : [])
    if ((intent as { digest?: string } | null)?.digest === digest) await ledger.journal.handOver(action);
}

import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../../base/errors.ts";
import type { Driver } from "../../../capture/journal/driver.ts";
import { LEASE_MS } from "../../../ledger/storage/leases.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import type { Outcome } from "../kind.ts";

const POLL_MS = 100;

/** Settles one action of the journal as `Journal.sync` would, once its sender has given up or its lease has run out. */
export async function journalOutcome(ledger: Ledger, driver: Driver, action: string): Promise<Outcome> {
  for (const deadline = Date.now() + 2 * LEASE_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const status = (await ledger.action(action))?.status;
    if (status === "committed" || status === "undone") return "applied";
    if (status !== "pending" && status !== "unknown") return "not-applied";
    const lapsed = (await ledger.journal.lapsed()).find((one) => one.action === action);
    if (!lapsed) continue;
    const found = await driver.outcome({ ...lapsed, changes: [...lapsed.changes] });
    await ledger.journal.resolve(action, found);
    if (found.outcome === "unknown") throw new Failure(`It is not known how action ${action} ended: ${found.reason}.`);
    const settled = await ledger.action(action);
    if (found.outcome === "applied" && settled) await driver.settled?.(settled, found.changes).catch(() => {});
    return found.outcome;
  }
  throw new Failure(`Action ${action} is still under way in another process.`);
}

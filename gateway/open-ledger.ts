import { parseBackendUrl } from "../base/backend.ts";
import { configuredDatabases } from "../base/database-settings.ts";
import { UsageError } from "../base/errors.ts";
import type { Settings } from "../base/settings.ts";
import { Scratch } from "./sql/classify/scratch.ts";
import { type Ledger, openLedger } from "../ledger/ledger.ts";
import { assertApart } from "../ledger/storage/postgres/open.ts";
import type { Shutdown } from "./shutdown.ts";

/** An agent that could write a shared ledger could spend its approvals twice. Checked before anything is created there. */
export async function assertLedgerOutOfReach(settings: Settings, sample: boolean): Promise<void> {
  const { ledgerUrl, scratchDatabases } = settings;
  if (!ledgerUrl) return;
  if (sample)
    throw new UsageError("The sample belongs to one home, so it cannot share a ledger. Unset BELAY_LEDGER_URL.");
  const { database } = parseBackendUrl(ledgerUrl, "BELAY_LEDGER_URL");
  if (new Scratch({ globs: scratchDatabases }).lists(database))
    throw new UsageError(
      `BELAY_SCRATCH_DATABASES matches ${database}, which would open the ledger in BELAY_LEDGER_URL to agents.`,
    );
  const all = configuredDatabases(settings);
  for (const { backendUrl } of all)
    await assertApart(ledgerUrl, backendUrl).catch((error: unknown) => {
      // One of several that is down is checked before it is served.
      if (all.length === 1 || error instanceof UsageError) throw error;
    });
}

export async function openGatewayLedger(shutdown: Shutdown, settings: Settings, sample: boolean): Promise<Ledger> {
  await assertLedgerOutOfReach(settings, sample);
  return shutdown.closing(await openLedger(settings.home, settings.ledgerUrl));
}

import { parseBackendUrl } from "../base/backend.ts";
import { UsageError } from "../base/errors.ts";
import type { Settings } from "../base/settings.ts";
import { Scratch } from "./sql/classify/scratch.ts";
import { type Ledger, openLedger } from "../ledger/ledger.ts";
import { assertApart } from "../ledger/storage/postgres/open.ts";
import type { Shutdown } from "./shutdown.ts";

/** An agent that could write a shared ledger could spend its approvals twice. Checked before anything is created there. */
export async function assertLedgerOutOfReach({ ledgerUrl, backendUrl, scratchDatabases }: Settings, sample: boolean) {
  if (!ledgerUrl) return undefined;
  if (sample)
    throw new UsageError("The sample belongs to one home, so it cannot share a ledger. Unset BELAY_LEDGER_URL.");
  const { database } = parseBackendUrl(ledgerUrl, "BELAY_LEDGER_URL");
  if (new Scratch(scratchDatabases).includes(database))
    throw new UsageError(
      `BELAY_SCRATCH_DATABASES matches ${database}, which would open the ledger in BELAY_LEDGER_URL to agents.`,
    );
  return backendUrl ? assertApart(ledgerUrl, backendUrl) : undefined;
}

/** A ledger has one cursor into the protected database, so with two of them it would miss records of both. */
export async function openGatewayLedger(shutdown: Shutdown, settings: Settings, sample: boolean): Promise<Ledger> {
  const backend = await assertLedgerOutOfReach(settings, sample);
  const ledger = shutdown.closing(await openLedger(settings.home, settings.ledgerUrl));
  if (backend === undefined) return ledger;
  const leave = await ledger.agreeOn("protected database", backend);
  if (!leave)
    throw new UsageError(
      "The ledger in BELAY_LEDGER_URL is in use for another protected database. Give each a ledger of its own.",
    );
  shutdown.defer(leave);
  return ledger;
}

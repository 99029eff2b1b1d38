// What a protected database needs before an agent may use it. One that is down at the start gets it when it is back.
import { MAIN_DATABASE, urlSettingOf } from "../base/database-settings.ts";
import { Failure, messageOf, UsageError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Settings } from "../base/settings.ts";
import type { ProtectedDatabase } from "../capture/postgres/database.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { assertApart } from "../ledger/storage/postgres/open.ts";
import { compareWithStores } from "../recovery/fence/watch.ts";
import { scheduleExpiry } from "../recovery/retention.ts";
import { assertSameDatabase } from "../recovery/same-database.ts";
import type { Shutdown } from "./shutdown.ts";

interface Parts {
  shutdown: Shutdown;
  settings: Settings;
  ledger: Ledger;
  log: Logger;
  /** Unset for a gateway that leaves the fence and retention to its caller. */
  background?: { lastRetentionMs?: number };
}

/** A ledger has one cursor for each name, so with two databases under one it would miss records of both. */
async function shareLedger({ shutdown, settings, ledger }: Parts, { name, backendUrl }: ProtectedDatabase) {
  if (!settings.ledgerUrl) return;
  const lease = name === MAIN_DATABASE ? "protected database" : `protected database ${name}`;
  const leave = await ledger.agreeOn(lease, await assertApart(settings.ledgerUrl, backendUrl));
  if (!leave)
    throw new UsageError(
      `The ledger in BELAY_LEDGER_URL is in use for another protected database than that of ${urlSettingOf(name)}. Give each a ledger of its own, or a name of its own.`,
    );
  shutdown.defer(leave);
}

/** Gives the way to wait until a database is prepared, which tries again if the last try failed. */
export async function prepareDatabases(parts: Parts, databases: ProtectedDatabase[]) {
  const { settings, ledger, log, background } = parts;
  const tries = new Map<ProtectedDatabase, Promise<void>>();
  async function attempt(database: ProtectedDatabase): Promise<void> {
    await shareLedger(parts, database);
    await assertSameDatabase(ledger, database);
    await database.install();
    await database.registerGateway();
    if (!background) return;
    await scheduleExpiry([database], settings.retentionMs, background.lastRetentionMs);
    await compareWithStores(ledger, [database], "leave");
  }
  function prepare(database: ProtectedDatabase): Promise<void> {
    const current = tries.get(database) ?? attempt(database);
    if (!tries.has(database)) current.catch(() => tries.delete(database));
    tries.set(database, current);
    return current;
  }

  const outcomes = await Promise.allSettled(databases.map(prepare));
  for (const [at, outcome] of outcomes.entries()) {
    if (outcome.status === "fulfilled") continue;
    const { reason: error } = outcome;
    // A wrong setting, or an installation that Belay refuses, does not mend itself.
    const isLasting = error instanceof Failure && error.exitStatus !== 1;
    if (isLasting || outcomes.every(({ status }) => status === "rejected")) throw error;
    log.warn(`Database ${databases[at]?.name} is not served until it can be reached: ${messageOf(error)}`);
  }
  return { prepare, prepared: databases.filter((_, at) => outcomes[at]?.status === "fulfilled") };
}

import { MAIN_DATABASE, urlSettingOf } from "../base/database-settings.ts";
import { UsageError } from "../base/errors.ts";
import type { ProtectedDatabase } from "../capture/postgres/database.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { compare, storeName } from "./fence/marks.ts";

/**
 * A ledger knows one database under each name. In another, the runs that can still be undone would all look lost.
 * One that has only moved has the ledger's mark, or at least those runs' records.
 */
export async function assertSameDatabase(ledger: Ledger, database: ProtectedDatabase): Promise<void> {
  const [last] = (await ledger.marks.confirmed())
    .filter(({ storeId }) => storeId.startsWith(`${storeName(database)} `))
    .toSorted((a, b) => b.seq - a.seq);
  const identity = last && last.place !== database.marks.place && (await ledger.marks.identity());
  if (!identity) return;
  const { mark, markState } = await compare(ledger, database, identity);
  // A disagreement is for the fence.
  if (markState !== "agrees" || mark?.storeId === last.storeId) return;
  const kept = await ledger.reconciliation.keptIn(database.id);
  if (kept.length === 0 || (await database.inventory(ledger, "presence")).lost.length < kept.length) return;

  const apart = ledger.isShared ? "another BELAY_HOME and BELAY_LEDGER_URL" : "another BELAY_HOME";
  const ways =
    database.name === MAIN_DATABASE
      ? `Give this one ${apart}${last.place ? ", or add it beside the first as BELAY_DATABASE_<NAME>_URL" : ""}`
      : "Give this one a setting with another name";
  throw new UsageError(
    `This ledger has runs that can be undone only in ${last.place ?? "the sample database"}, and ${urlSettingOf(database.name)} now leads to another database. ${ways}.`,
  );
}

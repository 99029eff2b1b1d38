import { Activity } from "../base/activity.ts";
import { prepareHome } from "../base/home.ts";
import { actionRecords } from "./actions.ts";
import { approvalRecords } from "./approvals.ts";
import { audit } from "./audit.ts";
import { checkpointRecords } from "./checkpoints.ts";
import { tableCopies } from "./copy.ts";
import { countdownRecords } from "./countdowns.ts";
import { expiryRecords } from "./expiry.ts";
import { glances } from "./glances.ts";
import { grantRequestRecords } from "./grant-requests.ts";
import { grantRecords } from "./grants.ts";
import { FENCED, fenceRecords } from "./fence.ts";
import { freezeRecords } from "./freeze.ts";
import { intake } from "./intake.ts";
import { journalChanges } from "./journal-changes.ts";
import { journalIntents } from "./journal-intents.ts";
import { keyRecords } from "./keys.ts";
import { latestActions } from "./latest-actions.ts";
import { leases } from "./leases.ts";
import { openStorage } from "./locate.ts";
import { machineRecords } from "./machines.ts";
import { manifestRecords } from "./manifests.ts";
import { reconciliation } from "./reconciliation.ts";
import { reversalRecords } from "./reversals.ts";
import { runRecords } from "./runs.ts";
import { runSummaries } from "./summaries.ts";
import { tokenRecords } from "./tokens.ts";

export type Ledger = Awaited<ReturnType<typeof openLedger>>;

export { ledgerFile } from "./locate.ts";

/** The gateway and any number of commands may have it open at once. With `url` it is the shared one, in Postgres. */
export async function openLedger(home: string, url?: string) {
  prepareHome(home);
  const storage = await openStorage(home, url);
  const { store } = storage;
  const [fence, freezes] = [fenceRecords(storage), freezeRecords(store)];
  const { announceWork, ...turns } = leases(store);
  const activity = new Activity();
  return {
    ...runRecords(store),
    ...runSummaries(store),
    ...actionRecords(storage),
    ...expiryRecords(store),
    ...approvalRecords(store),
    ...keyRecords(store),
    ...freezes,
    ...grantRecords(store),
    ...grantRequestRecords(store),
    ...latestActions(store),
    ...tokenRecords(store),
    ...countdownRecords(store),
    ...intake(store),
    ...reversalRecords(store),
    ...turns,
    /** As this process knows it. */
    activity,
    /** Keeps every gateway awake, for work on the database that no agent's connection shows. */
    async whileWorking<Result>(work: () => Promise<Result>): Promise<Result> {
      const [withdraw, release] = await Promise.all([announceWork(), activity.hold()]);
      return work().finally(() => withdraw().finally(release));
    },
    glances: glances(store),
    machines: machineRecords(store, storage.home),
    manifests: manifestRecords(store, storage.home),
    journal: { ...journalIntents(store, storage.home), ...journalChanges(store, storage.home) },
    fence,
    checkpoints: checkpointRecords(store),
    reconciliation: reconciliation(store, storage.home),
    /** Why no agent may write now, if that is so. After a rest, the fence's watch looks first. */
    async standstill(): Promise<string | undefined> {
      await activity.wake();
      if (await fence.current()) return FENCED;
      const freeze = await freezes.currentFreeze();
      return freeze && `a person has frozen all writes${freeze.reason ? ` (${freeze.reason})` : ""}`;
    },
    ...audit(storage),
    ...tableCopies(storage),
    isShared: storage.isShared,
    signals: storage.signals,
    close: storage.close,
  };
}

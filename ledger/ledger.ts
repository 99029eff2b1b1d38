import { Activity } from "../base/activity.ts";
import { prepareHome } from "../base/home.ts";
import { actionRecords } from "./actions/actions.ts";
import { approvalRecords } from "./approvals/approvals.ts";
import { audit } from "./chain/audit.ts";
import { markRecords } from "./recovery/marks.ts";
import { visitRecords } from "./runs/visits.ts";
import { tableCopies } from "./storage/copy.ts";
import { countdownRecords } from "./approvals/countdowns.ts";
import { decisionRecords } from "./approvals/decisions.ts";
import { expiryRecords } from "./actions/expiry.ts";
import { consoleQueries } from "./runs/console-queries.ts";
import { grantRequestRecords } from "./approvals/grant-requests.ts";
import { grantRecords } from "./approvals/grants.ts";
import { FENCED, fenceRecords } from "./recovery/fence.ts";
import { freezeRecords } from "./approvals/freeze.ts";
import { intake } from "./actions/intake.ts";
import { journalChanges } from "./actions/journal-changes.ts";
import { journalIntents } from "./actions/journal-intents.ts";
import { keyRecords } from "./approvals/keys.ts";
import { latestActions } from "./actions/latest-actions.ts";
import { leases } from "./storage/leases.ts";
import { openStorage } from "./storage/locate.ts";
import { machineRecords } from "./recovery/machines.ts";
import { manifestRecords } from "./actions/manifests.ts";
import { notificationRecords } from "./approvals/notifications.ts";
import { passkeyUses } from "./approvals/passkey-uses.ts";
import { reconciliation } from "./recovery/reconciliation.ts";
import { actionSearch } from "./actions/search.ts";
import { undoHistory } from "./actions/undo-history.ts";
import { ownDatabaseRecords } from "./runs/own-databases.ts";
import { runRecords } from "./runs/runs.ts";
import { runSummaries } from "./runs/summaries.ts";
import { tokenRecords } from "./approvals/tokens.ts";

export type Ledger = Awaited<ReturnType<typeof openLedger>>;

export { ledgerFile } from "./storage/locate.ts";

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
    ...visitRecords(store),
    ...actionRecords(storage),
    ...expiryRecords(store),
    ...approvalRecords(store),
    ...decisionRecords(store),
    ...keyRecords(store),
    ...passkeyUses(store),
    ...freezes,
    ...grantRecords(store),
    ...grantRequestRecords(store),
    ...latestActions(store),
    ...actionSearch(storage),
    ...tokenRecords(store),
    ...countdownRecords(store),
    ...intake(store),
    ...undoHistory(store),
    ...turns,
    /** As this process knows it. */
    activity,
    /** Keeps every gateway awake, for work on the database that no agent's connection shows. */
    async whileWorking<Result>(work: () => Promise<Result>): Promise<Result> {
      const [withdraw, release] = await Promise.all([announceWork(), activity.hold()]);
      return work().finally(() => withdraw().finally(release));
    },
    consoleQueries: consoleQueries(store),
    machines: machineRecords(store, storage.home),
    manifests: manifestRecords(store, storage.home),
    journal: { ...journalIntents(store, storage.home), ...journalChanges(store, storage.home) },
    ownDatabases: ownDatabaseRecords(store),
    notifications: notificationRecords(store),
    fence,
    marks: markRecords(store),
    reconciliation: reconciliation(store, storage.home),
    /** Why no agent may write now, if that is so. After a rest, the fence's watch looks first. */
    async fenceOrFreeze(): Promise<string | undefined> {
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

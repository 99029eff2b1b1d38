import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { type Loop, repeat } from "../base/repeat.ts";
import type { Settings } from "../base/settings.ts";
import { sum } from "../capture/join-plans.ts";
import type { Resources } from "../capture/registry.ts";
import type { BackgroundWork, Resource } from "../capture/resource.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { MonitorState } from "../ledger/actions/records.ts";
import { type AlertChannels, alertOnWorsening } from "./alerts.ts";
import { eraseSetAside } from "./backup/set-aside.ts";
import { asUnseen } from "./monitor.ts";
import { monitorRounds } from "./monitor-rounds.ts";
import { retryNotifications } from "./notifications.ts";
import { pruneExpired } from "./retention.ts";

export interface UpkeepOptions {
  ledger: Ledger;
  resources: Resources;
  settings: Settings;
  log: Logger;
  onAlert: AlertChannels["onAlert"];
  onStates: (counts: Record<MonitorState, number>) => void;
}

const DRAIN_MS = 500;
const RETRY_MS = 1000;
const LONGEST_PRUNE_PAUSE_MS = 60_000;
const SET_ASIDE_PAUSE_MS = 3600e3;

/** Whatever any process does shows in the ledger: as a new entry, or as work in progress. */
function followLedger(ledger: Ledger): () => Promise<void> {
  let seen: number | undefined;
  return async () => {
    const { seq } = await ledger.marks.head();
    if (seq !== seen || (await ledger.isAnyoneWorking())) await ledger.activity.wake();
    seen = seq;
  };
}

export const inBackground = (resource: Resource, ledger: Ledger): BackgroundWork =>
  resource.resting?.(ledger) ?? {
    sync: () => resource.sync(ledger),
    expire: (now, straysBefore) => resource.expire(now, straysBefore),
    startRound: () => resource,
  };

/** For one of several databases. Its own loop reports that it is down, and the work on the others goes on. */
function unlessDown(work: BackgroundWork): BackgroundWork {
  return {
    sync: (ledger) => work.sync(ledger).catch(() => {}),
    expire: (now, straysBefore) => work.expire(now, straysBefore).catch(() => 0),
    startRound() {
      const round = work.startRound();
      return {
        planUndo: (request) => round.planUndo(request).catch(asUnseen),
        end: async () => round.end?.().catch(() => {}),
      };
    },
  };
}

/** What a running gateway does besides serving agents. */
export function startUpkeep({ ledger, resources, settings, log, onAlert, onStates }: UpkeepOptions): Loop {
  const { retentionMs, monitorMs } = settings;
  const monitor = ledger.isShared ? ledger.standFor("monitor") : undefined;
  const { all, databases } = resources;
  const own = all.map((resource) => inBackground(resource, ledger));
  const tended = own.map((work, at) => (databases.length > 1 && at < databases.length ? unlessDown(work) : work));
  async function sync(): Promise<void> {
    await Promise.all(tended.map((resource) => resource.sync(ledger)));
  }
  const expire = async (now: Date, straysBefore?: Date) =>
    sum(await Promise.all(tended.map((resource) => resource.expire(now, straysBefore))));
  const prune = () => pruneExpired(ledger, { sync, expire }, retentionMs);
  const check = monitorRounds(ledger, tended, resources);

  /** The gateways that do not monitor report what the one that does has found. */
  async function states(): Promise<{ state: MonitorState }[]> {
    if (monitor && !(await monitor.isElected())) return ledger.runs();
    const results = await check();
    await alertOnWorsening(results, {
      ledger,
      log,
      settings,
      onAlert(alert) {
        onAlert?.(alert);
        // The cause may be a restore, which the fence has yet to see.
        void ledger.activity.wake();
      },
    });
    return results;
  }

  const loops = [
    repeat("follow the ledger", DRAIN_MS, log, followLedger(ledger)),
    // Apart, so that one which does not answer holds up no other.
    ...own.map((work, at) =>
      repeat(`copy the records of ${all[at]?.id} to the ledger`, DRAIN_MS, log, () => work.sync(ledger)),
    ),
    repeat("send notifications again", RETRY_MS, log, () => retryNotifications({ settings, ledger, log })),
    repeat("prune expired images", Math.min(LONGEST_PRUNE_PAUSE_MS, retentionMs / 2), log, () =>
      // In turn, and not by one alone, since each home has images of its own.
      ledger.isShared ? ledger.withLease("prune", prune) : prune(),
    ),
    repeat("prune the ledgers that a restore replaced", SET_ASIDE_PAUSE_MS, log, () =>
      eraseSetAside(settings.home, { now: new Date() }),
    ),
    repeat("check that runs can still be undone", monitorMs, log, async () => {
      const results = await states();
      const count = (wanted: MonitorState): number => results.filter(({ state }) => state === wanted).length;
      onStates({ stable: count("stable"), degraded: count("degraded"), lost: count("lost") });
    }),
  ];
  return {
    async stop() {
      await Promise.all(loops.map((loop) => loop.stop()));
      // Otherwise the last actions would be in the database alone, and a restore of that would lose them unnoticed.
      await resources.sync(ledger).catch((error: unknown) => {
        log.warn(`Could not copy the last records to the ledger: ${messageOf(error)}`);
      });
      await monitor?.resign();
    },
  };
}

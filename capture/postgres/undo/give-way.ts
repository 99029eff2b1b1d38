// Nobody waits for the monitor's plan, so it is never worth a stalled migration, or the application queued behind that.
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { Locked } from "../../undo-plan.ts";
import type { Connections } from "../connections.ts";
import { isLockTimeout } from "../lock-queue.ts";
import { rowOf, run } from "../query.ts";

const LOOK_MS = 50;

/** Throws `Locked` as soon as the work meets a lock, or someone waits for one of its own. `others` must be of the same role. */
export async function givingWay<Result>(
  client: pg.Client,
  others: Connections,
  work: () => Promise<Result>,
): Promise<Result> {
  const { pid } = await rowOf<{ pid: number }>(client, "undo/own-pid");
  const over = new AbortController();
  async function watch(): Promise<boolean> {
    while (await sleep(LOOK_MS, true, { signal: over.signal }).catch(() => false))
      if ((await others.use((other) => run(other, "undo/end-if-blocking", pid))) > 0) return true;
    return false;
  }
  // With no room for another connection, it still waits for no one.
  const watching = watch().catch(() => false);
  const working = work().finally(() => over.abort());
  const [outcome] = await Promise.allSettled([working]);
  if ((await watching) || (outcome.status === "rejected" && isLockTimeout(outcome.reason))) throw new Locked();
  return working;
}

/** Whoever asks for a table after a waiting lock request waits too. So Belay looks before it asks. */

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { rowsOf } from "./query.ts";

/** A transaction that lasts longer counts as long. It is also the longest that Belay waits in a lock's queue. */
export const SHORT_MS = 250;
export const LOCK_TIMEOUT = `${SHORT_MS}ms`;
const LOOK_MS = 20;
const PATIENCE_MS = 5000;
const MOST_REMEMBERED = 1000;

export interface LockHolder {
  transaction: string;
  /** Null for a prepared transaction. */
  pid: number | null;
  application: string | null;
  role: string | null;
  /** Its age, if this role may see that. */
  seconds: number | null;
}

/** Making a trigger waits for a table's writers, and dropping one for its readers too. */
export type WaitsFor = "writers" | "everyone";

const keyOf = ({ pid, transaction }: LockHolder): string => `${pid} ${transaction}`;

export const lockHolders = (client: pg.Client, tables: number[], waitsFor: WaitsFor): Promise<LockHolder[]> =>
  rowsOf(client, "lock-holders", tables, waitsFor === "everyone");

export const isLockTimeout = (error: unknown): boolean =>
  error instanceof pg.DatabaseError && (error.code === "55P03" || error.code === "40P01");

/** Finds long transactions by watching them, since a plain role is not told the age of another role's. */
export class LongTransactions {
  /** When each was first seen. */
  readonly #seen = new Map<string, number>();

  /** The one that a lock request would wait behind, described. Watching holds up nobody. */
  async inTheWay(client: pg.Client, tables: number[], waitsFor: WaitsFor): Promise<string | undefined> {
    const began = performance.now();
    let holders = await lockHolders(client, tables, waitsFor);
    const first = new Set(holders.map(keyOf));
    while (holders.length > 0) {
      const isLate = performance.now() - began >= SHORT_MS;
      if (isLate) for (const holder of holders) this.#remember(keyOf(holder), began);
      const long = holders.find((holder) => this.#seen.has(keyOf(holder)));
      if (long) return this.describe(long);
      await sleep(LOOK_MS);
      // Inside a transaction, pg_stat_activity would otherwise stand still.
      await client.query("select pg_stat_clear_snapshot()");
      holders = (await lockHolders(client, tables, waitsFor)).filter((holder) => first.has(keyOf(holder)));
    }
    return undefined;
  }

  describe(holder: LockHolder): string {
    const { pid, application, role, seconds } = holder;
    if (pid === null) return "a prepared transaction (see pg_prepared_xacts)";
    const watched = (performance.now() - (this.#seen.get(keyOf(holder)) ?? performance.now())) / 1000;
    const age = seconds === null ? `at least ${watched.toFixed(1)}` : seconds.toFixed(1);
    const who = role === null ? "autovacuum" : `application ${JSON.stringify(application ?? "")}, role ${role}`;
    return `the transaction of pid ${pid} (${who}, open for ${age} s)`;
  }

  #remember(key: string, since: number): void {
    if (!this.#seen.has(key)) this.#seen.set(key, since);
    const [oldest] = this.#seen.keys();
    if (oldest !== undefined && this.#seen.size > MOST_REMEMBERED) this.#seen.delete(oldest);
  }
}

/** Runs work that locks the tables against everyone, under `LOCK_TIMEOUT`. Gives what was in the way, if it never could. */
export async function whenUnused(
  client: pg.Client,
  tables: number[],
  work: () => Promise<unknown>,
): Promise<string | undefined> {
  const long = new LongTransactions();
  const deadline = performance.now() + PATIENCE_MS;
  for (let pauseMs = SHORT_MS; ; await sleep(pauseMs)) {
    let obstacle = await long.inTheWay(client, tables, "everyone");
    if (!obstacle) {
      try {
        await work();
        return undefined;
      } catch (error) {
        if (!isLockTimeout(error)) throw error;
        const [holder] = await lockHolders(client, tables, "everyone");
        obstacle = holder ? long.describe(holder) : "another transaction";
        pauseMs *= 2;
      }
    }
    if (performance.now() + pauseMs > deadline) return obstacle;
  }
}

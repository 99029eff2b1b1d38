import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { isLockTimeout } from "../lock-queue.ts";
import { call, rowOf, setLocal } from "../query.ts";
import { type TableLock, tableLocks } from "./revert-plan.ts";
import { kindsOn, oidsOf, type Target, type Undo } from "./workspace.ts";

/** For the locks that only turn up while the inverse runs. */
export const BRIEF_WAIT_MS = 20;
const POLLS = 10;
const MOST_CONTENDED = 100;
const ROUNDS_BEFORE_TABLE_LOCKS = 4;

/**
 * Postgres looks for a deadlock once, when a backend has waited `deadlock_timeout`, and cancels that backend. So an
 * undo joins lock queues only during the first half of that time after its first lock: by the time anyone who waits
 * for it looks, it is waiting for no one.
 */
export class RowLocks {
  #order: Target[];
  #outrun = 0;
  /** A write met a lock. It may have needed one on a whole table, which cannot be had while its rows are held. */
  #wasStopped = false;
  /** By table, the steps whose rows others held. */
  readonly #contended = new Map<number, string[]>();

  private constructor(
    private readonly client: pg.Client,
    targets: Target[],
    private readonly budgetMs: number,
  ) {
    // Rows without a key are locked as they are deleted.
    this.#order = targets.filter(({ keyed }) => keyed);
  }

  static async for(client: pg.Client, targets: Target[]): Promise<RowLocks> {
    const { milliseconds } = await rowOf<{ milliseconds: number }>(client, "undo/deadlock-timeout");
    return new RowLocks(client, targets, milliseconds / 2);
  }

  deadlineAfter(firstLockAt = performance.now()): number {
    return firstLockAt + this.budgetMs;
  }

  /** A timeout from the server means that the caller should let go of everything and try again. */
  async takeTables(undo: Undo, deadline: number): Promise<TableLock[]> {
    const wanted = await tableLocks(undo, this.#wasStopped ? await kindsOn(this.client, oidsOf(undo.targets)) : null);
    for (const { name, mode } of wanted) {
      const lock = () => this.client.query(`lock table only ${name} in ${mode} mode`);
      if (await this.#queue(deadline, lock)) continue;
      await setLocal(this.client, { lock_timeout: BRIEF_WAIT_MS });
      await lock();
    }
    return wanted;
  }

  async whileWriting<Result>(write: () => Promise<Result>): Promise<Result> {
    return write().catch((error: unknown) => {
      this.#wasStopped ||= isLockTimeout(error);
      throw error;
    });
  }

  /** False means the same, and so does a timeout. */
  async takeRows(deadline: number): Promise<boolean> {
    await setLocal(this.client, { lock_timeout: BRIEF_WAIT_MS });
    const order = this.#order;
    for (const target of order) {
      // Should this one fail it goes first next time, which brings the order round to the application's own.
      this.#order = [target, ...order.filter((other) => other !== target)];
      if (!(await this.#lock(target, deadline))) return false;
    }
    this.#order = order;
    return true;
  }

  async #lock({ oid, name }: Target, deadline: number): Promise<boolean> {
    if (this.#outrun >= ROUNDS_BEFORE_TABLE_LOCKS) {
      return this.#queue(deadline, () => this.client.query(`lock table only ${name} in exclusive mode`));
    }
    const lockRows = (among: string[] | null, wait: boolean): Promise<string[]> =>
      call(this.client, "lock_rows", oid, among, wait);
    // The rows that were in the way last time come first, while the others are still free for their writers.
    const contended = this.#contended.get(oid);
    if (contended) await this.#queue(deadline, () => lockRows(contended, true));

    let held = await lockRows(null, false);
    if (held.length === 0) return true;
    this.#contended.set(oid, held.slice(0, MOST_CONTENDED));
    if (await this.#queue(deadline, () => lockRows(held, true))) return true;
    for (let poll = 0; poll < POLLS && held.length > 0; poll++) {
      await sleep(5);
      held = await lockRows(held, false);
    }
    if (held.length === 0) return true;

    // So many rows that one pass over them outlasts the time in which it is safe to wait.
    this.#contended.set(oid, held.slice(0, MOST_CONTENDED));
    this.#outrun++;
    // Only a wait shows who holds a row.
    const { due } = await rowOf<{ due: boolean }>(this.client, "undo/deadlock-check-due");
    if (!due) await lockRows(held.slice(0, 1), true);
    return !due && (await lockRows(held, false)).length === 0;
  }

  async #queue(deadline: number, lock: () => Promise<unknown>): Promise<boolean> {
    const left = Math.floor(deadline - performance.now());
    if (left < this.budgetMs / 2) return false;
    await setLocal(this.client, { lock_timeout: 0, statement_timeout: left });
    await lock();
    await setLocal(this.client, { statement_timeout: 0, lock_timeout: BRIEF_WAIT_MS });
    return true;
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import { Failure } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import type { UndoRequest } from "../../undo-plan.ts";
import { Connections } from "../connections.ts";
import { rowOf, rowsOf } from "../query.ts";

export const PATIENCE_MS = 60_000;
/** Well within the shortest of an undo's waits. */
const LOOK_EVERY_MS = 4;
const SLOWEST_POLL_MS = 100;
/** Any longer, and the undo's open transaction would hold up other undos, vacuum and CREATE INDEX CONCURRENTLY. */
const LONGEST_WAIT_IN_TRANSACTION_MS = 1000;
const MOST_NAMED = 3;

/** Ends the undo's transaction, so that it can wait outside it. */
class LongWait extends Error {}

/** Between two transactions, so that the witness of the next does not count the rows of the last. */
export const forgetWrites = (client: pg.Client): Promise<unknown> => client.query("select pg_stat_force_next_flush()");

/** A transaction, and the lock of its that the undo waited for. */
interface Blocker {
  /** Null for a prepared transaction. */
  pid: number | null;
  role: string | null;
  application: string | null;
  /** Null where Postgres hides it, as it does of another role's transaction. */
  ageMs: number | null;
  transaction: string;
  target: string;
  mode: string;
  table: string | null;
  seenAt: number;
}

function describe({ pid, role, application, ageMs, table, seenAt }: Blocker): string {
  const seconds = Math.floor(((ageMs ?? 0) + performance.now() - seenAt) / 1000);
  const details = [
    application && `application ${application}`,
    role && `role ${role}`,
    `open for ${ageMs === null ? "at least " : ""}${seconds} s`,
  ];
  const who = pid === null ? "a prepared transaction" : `the transaction of pid ${pid}`;
  return printable(`${who} (${details.filter(Boolean).join(", ")}), which holds a lock${table ? ` in ${table}` : ""}`);
}

/**
 * Finds out who is in an undo's way, and waits for them to go. Postgres tells who blocks a backend only while that
 * backend waits, so a second connection looks on.
 */
export class Blockers {
  #latest: Blocker[] = [];
  #isTrying = false;
  #isOver = false;
  /** On waiting, and on tries that had to be repeated. */
  #spentMs = 0;
  #hasCommitted = false;

  private constructor(
    private readonly client: pg.Client,
    private readonly request: UndoRequest,
  ) {}

  static async of(client: pg.Client, request: UndoRequest, backend: Backend): Promise<Blockers> {
    const blockers = new Blockers(client, request);
    const { pid } = await rowOf<{ pid: number }>(client, "undo/own-pid");
    // With no room for another connection the undo still works. It only tries again without knowing when to.
    blockers.#lookOn(backend, pid).catch(() => {});
    return blockers;
  }

  /** `work` answers undefined once it has let go of its locks. Then so does this, when its blockers have gone. */
  async outlast<Result>(work: () => Promise<Result | undefined>): Promise<Result | undefined> {
    this.#latest = [];
    this.#isTrying = true;
    const result = await work().finally(() => (this.#isTrying = false));
    if (result !== undefined) return result;

    if (!(await this.#waitAtMost(LONGEST_WAIT_IN_TRANSACTION_MS))) throw new LongWait();
    return undefined;
  }

  /** Runs the undo's transaction, and runs it anew after each long wait. */
  async restarting<Result>(transaction: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await transaction();
      } catch (error) {
        if (!(error instanceof LongWait)) throw error;
        await forgetWrites(this.client);
        for (const blocker of (await this.#remaining()).slice(0, MOST_NAMED))
          this.request.onBlocked?.(describe(blocker));
        await this.#waitAtMost(Infinity);
      }
    }
  }

  /** False if the latest blockers are still there by then. */
  async #waitAtMost(limitMs: number): Promise<boolean> {
    const began = performance.now();
    let left = await this.#remaining();
    for (let pause = 1; left.length > 0 && performance.now() - began < limitMs; left = await this.#remaining()) {
      this.#giveUpAfter(this.#spentMs + performance.now() - began, left);
      await sleep(pause);
      pause = Math.min(2 * pause, SLOWEST_POLL_MS);
    }
    this.#spentMs += performance.now() - began;
    return left.length === 0;
  }

  /** `outlast`, again and again until `work` has an answer. */
  async retry<Result>(work: () => Promise<Result | undefined>): Promise<Result> {
    const origin = performance.now() - this.#spentMs;
    for (let round = 1; ; round++) {
      const result = await this.outlast(work);
      if (result !== undefined) return result;
      await sleep(Math.random() * Math.min(25 * round, 1000));
      this.#spentMs = performance.now() - origin;
      this.#giveUpAfter(this.#spentMs, []);
    }
  }

  /** Once a step has committed. The next has its own patience. */
  nextStep(): void {
    this.#hasCommitted = true;
    this.#spentMs = 0;
  }

  [Symbol.dispose](): void {
    this.#isOver = true;
  }

  async #lookOn(backend: Backend, pid: number): Promise<void> {
    const connections = new Connections(backend);
    await connections.use(async (onlooker) => {
      for (; !this.#isOver; await sleep(LOOK_EVERY_MS)) if (this.#isTrying) await this.#look(onlooker, pid);
    });
    await connections.close();
  }

  async #look(onlooker: pg.Client, pid: number): Promise<void> {
    if ((await rowsOf(onlooker, "undo/is-waiting", pid)).length === 0) return;
    const found = await rowsOf<Blocker>(onlooker, "undo/blockers", pid);
    if (found.length > 0) this.#latest = found.map((blocker) => ({ ...blocker, seenAt: performance.now() }));
  }

  async #remaining(): Promise<Blocker[]> {
    const latest = this.#latest;
    if (latest.length === 0) return [];
    const holding = await rowsOf<{ transaction: string }>(this.client, "undo/still-blocking", JSON.stringify(latest));
    return latest.filter((blocker) => holding.some(({ transaction }) => transaction === blocker.transaction));
  }

  #giveUpAfter(spentMs: number, remaining: Blocker[]): void {
    const { patienceMs = PATIENCE_MS } = this.request;
    if (spentMs <= patienceMs) return;
    const waited = `${this.#hasCommitted ? "" : "nothing was changed: "}after ${patienceMs / 1000} seconds`;
    if (remaining.length === 0)
      throw new Failure(`${waited}, other transactions still kept the rows or tables locked. Try again`);
    const named = remaining.slice(0, MOST_NAMED).map(describe).join(", and for ");
    throw new Failure(`${waited} it was still waiting for ${named}. Let that finish or end it, then try again`);
  }
}

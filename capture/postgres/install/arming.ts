import pg from "pg";
import type { Logger } from "../../../base/log.ts";
import { type Diagnosis, list, sentenceOf } from "./diagnosis.ts";
import { objector } from "./event-triggers.ts";
import { isLockTimeout, LOCK_TIMEOUT, lockHolders, LongTransactions } from "../lock-queue.ts";
import { attempt, rowOf, rowsOf, run } from "../query.ts";

export interface UnarmedTable {
  oid: number;
  name: string;
  /** Only its owner can make a trigger fire always. */
  owned: boolean;
  owner: string;
  ownerIsSuperuser: boolean;
}

/** Why a table has no capture triggers. */
export interface Obstacle {
  table: UnarmedTable;
  kind: "not owned" | "busy" | "rejected";
  cause: string;
  mend: string;
}

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
const REMINDER_MS = 600_000;

export const unarmedTables = (client: pg.Client): Promise<UnarmedTable[]> => rowsOf(client, "install/unarmed-tables");

const notOwned = (table: UnarmedTable): Obstacle => ({
  table,
  kind: "not owned",
  cause: `only the owner, ${table.owner}, can add triggers`,
  mend: `Put ${table.owner} in BELAY_ADMIN_URL, or ask an administrator to make Belay's role a member of it.`,
});

const busy = (table: UnarmedTable, holder: string): Obstacle => ({
  table,
  kind: "busy",
  cause: `${holder} is in the way`,
  mend:
    'Let it end. A running gateway then adds the triggers by itself, and so does "belay install". If such transactions ' +
    `always overlap, this makes writers wait for the open ones, once: SELECT belay.arm(${pg.escapeLiteral(table.name)}::regclass);`,
});

async function rejected(client: pg.Client, table: UnarmedTable, error: pg.DatabaseError): Promise<Obstacle> {
  const trigger = await objector(client, error);
  return {
    table,
    kind: "rejected",
    cause: `${trigger?.name ?? "the server"} rejects the capture triggers: ${error.message}`,
    mend: /hypertable|chunk|timescale/i.test(error.message)
      ? 'Have TimescaleDB upgraded to 2.27 or later, then run "belay install".'
      : trigger && !/distributed|citus/i.test(error.message)
        ? trigger.mend
        : "Keep agents from writing there, with a lesser role in BELAY_BACKEND_URL or a rule that blocks it.",
  };
}

/** One finding for each cause, however many tables it holds up. */
export function armingFindings(obstacles: Obstacle[]): Diagnosis[] {
  const groups = new Map<string, Obstacle[]>();
  for (const obstacle of obstacles) {
    // A transaction grows older from one table to the next.
    const key = obstacle.cause.replace(/[\d.]+ s\)/, "");
    groups.set(key, [...(groups.get(key) ?? []), obstacle]);
  }
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(({ cause, mend }) => ({
      check: "arming",
      ok: false,
      message: `writes to ${list(group.map(({ table }) => table.name))} are not captured, since ${cause}`,
      mend,
    })),
  );
}

/** Puts capture triggers on the tables that lack them, without making the application wait behind a long transaction. */
export class Arming {
  readonly #long = new LongTransactions();
  /** Attempts that failed after asking for the lock, which is the part that others can feel. */
  readonly #failures = new Map<number, { obstacle: Obstacle; pauseMs: number; until: number }>();
  readonly #logged = new Map<number, { kind: Obstacle["kind"]; at: number }>();

  constructor(private readonly log?: Logger) {}

  /** Each table in a transaction of its own. One that is left over fails the witness until a later call arms it. */
  async armTables(client: pg.Client, { isAsked = false } = {}): Promise<Obstacle[]> {
    if (isAsked) this.#failures.clear();
    const obstacles = await this.#each(client, (table) =>
      run(client, "install/arm", table.oid, LOCK_TIMEOUT).catch((error: unknown) => {
        if (!(error instanceof pg.DatabaseError) || error.severity === "FATAL") throw error;
        return error;
      }),
    );
    this.#report(obstacles);
    return obstacles;
  }

  /** What `armTables` would meet. It runs inside a transaction, and leaves no trigger and no lock. */
  async rehearse(client: pg.Client): Promise<Obstacle[]> {
    const { mayReject } = await rowOf<{ mayReject: boolean }>(client, "install/may-reject-triggers");
    return this.#each(client, async (table) => {
      if (!mayReject) return undefined;
      await client.query("savepoint rehearsal");
      const outcome = await attempt(client, () => run(client, "install/arm", table.oid, LOCK_TIMEOUT));
      await client.query("rollback to rehearsal; release rehearsal");
      return outcome;
    });
  }

  async #each(client: pg.Client, arm: (table: UnarmedTable) => Promise<unknown>): Promise<Obstacle[]> {
    const tables = await unarmedTables(client);
    const unarmed = new Set(tables.map(({ oid }) => oid));
    for (const oid of this.#failures.keys()) if (!unarmed.has(oid)) this.#failures.delete(oid);
    const obstacles: Obstacle[] = [];
    for (const table of tables) {
      const obstacle = table.owned ? await this.#one(client, table, arm) : notOwned(table);
      if (obstacle) obstacles.push(obstacle);
    }
    return obstacles;
  }

  async #one(client: pg.Client, table: UnarmedTable, arm: (table: UnarmedTable) => Promise<unknown>) {
    const holders = () => lockHolders(client, [table.oid], "writers");
    const last = this.#failures.get(table.oid);
    // A table that nobody is using can be armed at any time.
    if (last && performance.now() < last.until && (last.obstacle.kind === "rejected" || (await holders()).length > 0))
      return last.obstacle;
    const long = await this.#long.inTheWay(client, [table.oid], "writers");
    if (long) return busy(table, long);

    const error = await arm(table);
    if (!(error instanceof pg.DatabaseError)) return undefined;
    // It was dropped meanwhile, which can fail in several ways.
    if (!(await unarmedTables(client)).some(({ oid }) => oid === table.oid)) return undefined;
    const [holder] = await holders();
    const obstacle = isLockTimeout(error)
      ? busy(table, holder ? this.#long.describe(holder) : "another transaction")
      : await rejected(client, table, error);
    const pauseMs = last ? Math.min(2 * last.pauseMs, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    this.#failures.set(table.oid, { obstacle, pauseMs, until: performance.now() + pauseMs });
    return obstacle;
  }

  #report(obstacles: Obstacle[]): void {
    const at = performance.now();
    const news = obstacles.filter(({ table, kind }) => {
      const last = this.#logged.get(table.oid);
      return last?.kind !== kind || (kind !== "not owned" && at - last.at > REMINDER_MS);
    });
    for (const finding of armingFindings(news)) this.log?.warn(sentenceOf(finding));
    for (const { table, kind } of news) this.#logged.set(table.oid, { kind, at });
    const left = new Set(obstacles.map(({ table }) => table.oid));
    for (const oid of this.#logged.keys()) if (!left.has(oid)) this.#logged.delete(oid);
  }
}

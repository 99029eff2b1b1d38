import { sql } from "kysely";
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { digestOf } from "../chain/chain.ts";
import { now, type Store } from "./tables.ts";

/** So long, a process that was killed goes on holding what it held. */
export const LEASE_MS = 6000;
const RETRY_MS = 100;
/** An index in Postgres takes only short names. */
const LONGEST_NAME = 200;
const WORKING = "working";

export const leaseEnd = (durationMs = LEASE_MS): string => new Date(Date.now() + durationMs).toISOString();

/** Renews a lease until the returned function is called. A renewal that fails is made up for by the next. */
export function keepRenewing(renew: () => Promise<unknown>): () => void {
  const timer = setInterval(() => void renew().catch(() => {}), LEASE_MS / 4).unref();
  return () => clearInterval(timer);
}

/** Turns among processes that share the ledger. */
export function leases(store: Store) {
  /** All or none, so that no two callers can wait for each other. */
  async function take(wanted: readonly string[], holder: string): Promise<boolean> {
    const names = [...new Set(wanted.map((name) => (name.length > LONGEST_NAME ? digestOf(name) : name)))];
    const until = leaseEnd();
    const held = store
      .selectFrom("lease")
      .select("name")
      .where("name", "in", names)
      .where("holder", "!=", holder)
      .where("until", ">=", now());
    const rows = sql.join(names.map((name) => sql`(${name})`));
    const taken = await store
      .insertInto("lease")
      .columns(["name", "holder", "until"])
      .expression(sql`select column1, ${holder}, ${until} from (values ${rows}) as wanted where not exists ${held}`)
      .onConflict((conflict) => conflict.column("name").doUpdateSet({ holder, until }))
      .returning("name")
      .execute();
    return taken.length > 0;
  }

  /** Returns the way to let go. What cannot be given back lapses. */
  function hold(holder: string): () => Promise<void> {
    const stop = keepRenewing(() =>
      store.updateTable("lease").set({ until: leaseEnd() }).where("holder", "=", holder).execute(),
    );
    return async () => {
      stop();
      await store
        .deleteFrom("lease")
        .where("holder", "=", holder)
        .execute()
        .catch(() => {});
    };
  }

  async function withLeases<T>(names: readonly string[], work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const holder = randomUUID();
    while (!(await take(names, holder))) {
      await sleep(randomInt(RETRY_MS / 2, RETRY_MS));
      signal?.throwIfAborted();
    }
    const release = hold(holder);
    try {
      return await work();
    } finally {
      await release();
    }
  }

  return {
    withLeases,

    /** Waits for its turn. */
    withLease: <T>(name: string, work: () => Promise<T>): Promise<T> => withLeases([name], work),

    /** Lets the gateways know of work whose records they have to collect, should this process be killed. */
    announceWork: async (): Promise<() => Promise<void>> => {
      const holder = randomUUID();
      // An undo goes ahead even if the ledger's disk is full.
      await take([`${WORKING} ${holder}`], holder).catch(() => {});
      return hold(holder);
    },

    async isAnyoneWorking(): Promise<boolean> {
      const live = store.selectFrom("lease").select("name").where("name", "like", `${WORKING} %`);
      return (await live.where("until", ">=", now()).executeTakeFirst()) !== undefined;
    },

    /** A lease that all who give the same value hold together. Gives the way to leave, or undefined if another value has it. */
    async agreeOn(name: string, value: string): Promise<(() => void) | undefined> {
      return (await take([name], value)) ? keepRenewing(() => take([name], value)) : undefined;
    },

    /** An office that one process keeps until it resigns or dies. */
    standFor(name: string) {
      const holder = randomUUID();
      return { isElected: (): Promise<boolean> => take([name], holder), resign: hold(holder) };
    },
  };
}

import { appendEntries } from "../chain/chain.ts";
import { now, type Store, type Tables } from "../storage/tables.ts";

export type Countdown = Tables["countdown"];

/** The gateway and a person race to remove the row. Whoever does decides whether the command runs. */
export function countdownRecords(store: Store) {
  return {
    async startCountdown(countdown: Countdown): Promise<void> {
      await store.insertInto("countdown").values(countdown).execute();
    },

    async isCountingDown(id: string): Promise<boolean> {
      return (await store.selectFrom("countdown").select("id").where("id", "=", id).executeTakeFirst()) !== undefined;
    },

    /** False if it was cancelled first. */
    async finishCountdown(id: string): Promise<boolean> {
      return (await store.deleteFrom("countdown").where("id", "=", id).executeTakeFirstOrThrow()).numDeletedRows > 0n;
    },

    /** Without an id, all that are running. */
    cancelCountdowns: (only?: string): Promise<Countdown[]> =>
      store.transaction().execute(async (transaction) => {
        const all = transaction.deleteFrom("countdown").returningAll();
        // One that is over was left behind by a gateway that died.
        const chosen = only === undefined ? all.where("endsAt", ">", now()) : all.where("id", "=", only);
        const cancelled = await chosen.execute();
        await appendEntries(
          transaction,
          cancelled.map(({ id, run, name }) => ({ kind: "cancellation", run, subject: id, evidence: { name } })),
        );
        return cancelled;
      }),
  };
}

import { appendEntry, digestOf } from "../chain/chain.ts";
import { now, type Store, type Tables } from "../storage/tables.ts";

export type KeyChange = Tables["keyChange"];

export function keyRecords(store: Store) {
  return {
    /** Oldest first, and not yet verified. */
    keyChanges: (): Promise<KeyChange[]> => store.selectFrom("keyChange").selectAll().orderBy("position").execute(),

    /** False when another change has taken its position. */
    addKeyChange: (change: Omit<KeyChange, "at">, { keyId, by }: { keyId: string; by: string }): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        const added = await transaction
          .insertInto("keyChange")
          .values({ ...change, at: now() })
          .onConflict((conflict) => conflict.column("position").doNothing())
          .returning("position")
          .executeTakeFirst();
        if (!added) return false;
        const { publicKey, name, token } = change;
        await appendEntry(transaction, {
          kind: change.change === "add" ? "key.enrolled" : "key.removed",
          subject: keyId,
          evidence: { publicKey, name, by, token: digestOf(token) },
        });
        return true;
      }),
  };
}

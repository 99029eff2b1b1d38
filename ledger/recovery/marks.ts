import { newId } from "../../base/ids.ts";
import { atomically, type Head, headOf } from "../chain/chain.ts";
import { chainHas } from "./fence.ts";
import type { Store, Tables } from "../storage/tables.ts";

export type Identity = Tables["installation"];
export type ConfirmedMark = Tables["checkpoint"];

export const identityIn = (store: Store): Promise<Identity | undefined> =>
  store.selectFrom("installation").select(["id", "epoch"]).executeTakeFirst();

/** The ledger's side of the marks that it leaves in other stores. */
export function markRecords(store: Store) {
  return {
    identity: () => identityIn(store),

    /** Undefined if it had one, and has lost it. */
    ensureIdentity: async (): Promise<Identity | undefined> =>
      (await identityIn(store)) ??
      atomically(store, async (transaction) => {
        const existing = await identityIn(transaction);
        if (existing || (await transaction.selectFrom("checkpoint").select("seq").executeTakeFirst())) return existing;
        const identity = { id: newId("ins"), epoch: 1 };
        await transaction.insertInto("installation").values(identity).execute();
        return identity;
      }),

    head: (): Promise<Head> => headOf(store),

    chainHas: (head: Head): Promise<boolean> => chainHas(store, head),

    /** How far each store is known to have been marked in this epoch. */
    confirmed: (): Promise<ConfirmedMark[]> => store.selectFrom("checkpoint").selectAll().execute(),

    /** Only after the store has the mark, so that a kill in between leaves it ahead of this, and never behind. */
    confirm: ({ storeId, place, seq }: ConfirmedMark, epoch: number): Promise<void> =>
      atomically(store, async (transaction) => {
        if ((await identityIn(transaction))?.epoch !== epoch) return;
        await transaction
          .insertInto("checkpoint")
          .values({ storeId, place, seq })
          .onConflict((conflict) =>
            conflict.column("storeId").doUpdateSet({ place, seq }).where("checkpoint.seq", "<=", seq),
          )
          .execute();
      }),

    /** For a store that is given up on purpose. */
    async release(place: string): Promise<void> {
      await store.deleteFrom("checkpoint").where("place", "=", place).execute();
    },
  };
}

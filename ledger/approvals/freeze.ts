import { newId } from "../../base/ids.ts";
import { appendEntry, digestOf } from "../chain/chain.ts";
import { now, type Store, type Tables } from "../storage/tables.ts";

export type Freeze = Tables["freeze"];

const current = (store: Store): Promise<Freeze | undefined> =>
  store.selectFrom("freeze").select(["id", "at", "reason"]).executeTakeFirst();

export function freezeRecords(store: Store) {
  return {
    currentFreeze: (): Promise<Freeze | undefined> => current(store),

    /** Gives the freeze that is in force, if there is one already. */
    freeze: (reason: string | null = null, by?: string): Promise<Freeze> =>
      store.transaction().execute(async (transaction) => {
        const existing = await current(transaction);
        if (existing) return existing;
        const freeze = { id: newId("frz"), at: now(), reason };
        await transaction.insertInto("freeze").values(freeze).execute();
        await appendEntry(transaction, { kind: "freeze", subject: freeze.id, evidence: { reason, by } });
        return freeze;
      }),

    endFreeze: (id: string, signature?: { keyId: string; token: string }): Promise<void> =>
      store.transaction().execute(async (transaction) => {
        if (!(await transaction.deleteFrom("freeze").where("id", "=", id).returning("id").executeTakeFirst())) return;
        const evidence = signature ? { by: signature.keyId, token: digestOf(signature.token) } : { by: null };
        await appendEntry(transaction, { kind: "thaw", subject: id, evidence });
      }),
  };
}

import { saveActions } from "./save-actions.ts";
import type { Action, RunIdentity } from "./records.ts";
import { chunks, type Store } from "../storage/tables.ts";

export interface Batch {
  /** Every run of these actions that the ledger may not know. */
  runs: readonly RunIdentity[];
  actions: readonly Action[];
  cursor: string;
}

async function cursorOf(store: Store, resource: string): Promise<string | null> {
  const found = await store.selectFrom("cursor").select("position").where("resource", "=", resource).executeTakeFirst();
  return found?.position ?? null;
}

/** Takes in the records that resources commit together with their images. */
export function intake(store: Store) {
  return {
    cursor: (resource: string): Promise<string | null> => cursorOf(store, resource),

    /**
     * The cursor moves with its batch. A batch drained `from` a cursor that has since moved is turned away, with false:
     * it may be older than what the ledger has, and would put on record an undo or a redo that never happened.
     */
    absorb: (resource: string, { runs, actions, cursor: position }: Batch, from?: string | null): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        if (from !== undefined && from !== (await cursorOf(transaction, resource))) return false;
        for (const batch of chunks(runs)) {
          await transaction
            .insertInto("run")
            .values(
              batch.map(({ id, name, parent, createdAt }) => ({
                id,
                name,
                parent,
                createdAt: new Date(createdAt).toISOString(),
              })),
            )
            .onConflict((conflict) => conflict.column("id").doNothing())
            .execute();
        }
        await saveActions(
          transaction,
          actions.map((action) => ({ resource, ...action })),
        );
        await transaction
          .insertInto("cursor")
          .values({ resource, position })
          .onConflict((conflict) => conflict.column("resource").doUpdateSet({ position }))
          .execute();
        return true;
      }),
  };
}

import { sql } from "kysely";
import type { Action } from "./records.ts";
import type { Store } from "../storage/tables.ts";

const DATED_AT_ONCE = 1000;

export const expiryOf = (at: string, retentionMs: number): string =>
  // The latest time that still sorts as text.
  new Date(Math.min(Date.parse(at) + retentionMs, Date.parse("9999-12-31"))).toISOString();

const ERASURES: Partial<Record<Action["images"], string>> = {
  expired: "its images have expired",
  forgotten: "its images were erased on request",
};

/** Why it can no longer be reversed, if its images are gone. */
export const erasureOf = ({ images }: Pick<Action, "images">): string | undefined => ERASURES[images];

export interface KeptImages {
  actions: number;
  /** Of those, how many have no expiry yet. */
  undated: number;
  first: string | null;
  last: string | null;
}

export function expiryRecords(store: Store) {
  return {
    /** Gives the images that have no expiry one, so long after they were saved. */
    async scheduleExpiry(retentionMs: number): Promise<void> {
      const undated = store.selectFrom("action").where("images", "=", "kept").where("expiresAt", "is", null);
      for (let after = 0; ;) {
        const page = undated.select(["position", "at"]).where("position", ">", after).orderBy("position");
        const rows = await page.limit(DATED_AT_ONCE).execute();
        if (rows.length === 0) return;
        await store.transaction().execute(async (transaction) => {
          for (const { position, at } of rows) {
            const dated = transaction.updateTable("action").set({ expiresAt: expiryOf(at, retentionMs) });
            await dated.where("position", "=", position).where("expiresAt", "is", null).execute();
          }
        });
        after = rows.at(-1)?.position ?? after;
      }
    },

    /** The actions that still have their images, of these runs or of all, and when those expire. */
    keptImages: (runs?: string[]): Promise<KeptImages> =>
      store
        .selectFrom("action")
        .where("images", "=", "kept")
        .where("status", "!=", "failed")
        .$if(runs !== undefined, (all) => all.where("run", "in", runs ?? []))
        .select(({ fn }) => [
          fn.countAll<number>().as("actions"),
          sql<number>`count(*) - count(expires_at)`.as("undated"),
          fn.min("expiresAt").as("first"),
          fn.max("expiresAt").as("last"),
        ])
        .executeTakeFirstOrThrow(),
  };
}

import { sql } from "kysely";
import { appendEntry } from "../chain/chain.ts";
import { isRevoked, useGrant, type Grant } from "./grants.ts";
import { now, type Store } from "../storage/tables.ts";

export interface StoredToken {
  digest: string;
  grantId: string;
  run: string;
  context: string[];
  expiresAt: string;
  spentAt: string | null;
}

const NO_CONTEXT = "[]";

export function tokenRecords(store: Store) {
  return {
    /** A token is one use of its grant, whether or not it is ever spent. False if the budget has none left. */
    saveToken: (grant: Grant, token: Omit<StoredToken, "grantId" | "spentAt">): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        const { digest: tokenDigest, run, expiresAt } = token;
        if (!(await useGrant(transaction, { grant, run, evidence: { tokenDigest, expiresAt } }))) return false;
        await transaction
          .insertInto("token")
          .values({ ...token, grantId: grant.id, context: JSON.stringify(token.context) })
          .execute();
        return true;
      }),

    async storedToken(digest: string): Promise<StoredToken | undefined> {
      const row = await store.selectFrom("token").selectAll().where("digest", "=", digest).executeTakeFirst();
      return row && { ...row, context: JSON.parse(row.context) };
    },

    /** Compare and set: of any number of racing callers, one gets true. */
    spendToken: ({ digest, grantId, run }: StoredToken): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        if (await isRevoked(transaction, grantId)) return false;
        const { numUpdatedRows } = await transaction
          .updateTable("token")
          .set({ spentAt: now(), context: NO_CONTEXT })
          .where("digest", "=", digest)
          .where("spentAt", "is", null)
          .executeTakeFirstOrThrow();
        if (numUpdatedRows === 0n) return false;
        await appendEntry(transaction, {
          kind: "redemption",
          run,
          subject: grantId,
          evidence: { tokenDigest: digest },
        });
        return true;
      }),

    async eraseExpiredContexts(): Promise<void> {
      await store
        .updateTable("token")
        .set({ context: NO_CONTEXT })
        .where("context", "<>", sql.lit(NO_CONTEXT))
        .where("expiresAt", "<", now())
        .execute();
    },
  };
}

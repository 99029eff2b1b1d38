import { appendEntry } from "../chain/chain.ts";
import { now, type Store } from "../storage/tables.ts";

/** A run's wish for a grant. It carries no authority. */
export interface GrantRequest {
  run: string;
  name: string;
  scope: string[];
  uses: number;
  minutes: number;
  /** In the agent's words. */
  reason: string;
  at: string;
}

const LIFETIME_MS = 3600e3;
const oldestOpen = () => new Date(Date.now() - LIFETIME_MS).toISOString();

export function grantRequestRecords(store: Store) {
  return {
    /** Replaces the run's earlier request for that name. False if that one had the same terms. */
    requestGrant: ({ run, name, reason, ...asked }: Omit<GrantRequest, "at">): Promise<boolean> =>
      store.transaction().execute(async (transaction) => {
        await transaction.deleteFrom("grantRequest").where("at", "<", oldestOpen()).execute();
        const terms = { scope: JSON.stringify(asked.scope), uses: asked.uses, minutes: asked.minutes };
        const same = transaction.selectFrom("grantRequest").select("at");
        if (await same.where((where) => where.and({ run, name, ...terms })).executeTakeFirst()) return false;
        const request = { ...terms, reason, at: now() };
        await transaction
          .insertInto("grantRequest")
          .values({ run, name, ...request })
          .onConflict((conflict) => conflict.columns(["run", "name"]).doUpdateSet(request))
          .execute();
        const evidence = { uses: asked.uses, minutes: asked.minutes };
        await appendEntry(transaction, { kind: "grant.requested", run, subject: name, evidence });
        return true;
      }),

    /** Those of the last hour, of runs that are not revoked, oldest first. */
    async grantRequests(): Promise<GrantRequest[]> {
      const rows = await store
        .selectFrom("grantRequest")
        .innerJoin("run", "run.id", "grantRequest.run")
        .selectAll("grantRequest")
        .where("run.revokedAt", "is", null)
        .where("at", ">=", oldestOpen())
        .orderBy("at")
        .execute();
      return rows.map((row) => ({ ...row, scope: JSON.parse(row.scope) }));
    },
  };
}

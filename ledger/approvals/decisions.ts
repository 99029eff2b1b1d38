// What people have decided on approvals, for screens.
import { sql } from "kysely";
import { chunks, type Store } from "../storage/tables.ts";
import type { ApprovalStatus } from "./approvals.ts";

export interface ApprovalEvent {
  kind: string;
  at: string;
  /** Keys, or the name of who denied it on the command line. */
  by: string[];
  expiresAt?: string;
}

export function decisionRecords(store: Store) {
  return {
    /** Oldest first. */
    async approvalEvents(id: string): Promise<ApprovalEvent[]> {
      const entries = store.selectFrom("entry").select(["kind", "at", "evidence"]).where("subject", "=", id);
      return (await entries.orderBy("seq").execute()).map(({ kind, at, evidence }) => {
        const { by = [], expiresAt } = JSON.parse(evidence);
        return { kind, at, by: [by].flat(), expiresAt };
      });
    },

    /** For each run, how many of its held actions have an approval of each status. */
    async heldByApproval(runs: string[]) {
      const tallies = new Map<string, Partial<Record<ApprovalStatus, number>>>();
      const status = sql<ApprovalStatus>`case when approval.status = 'pending' and preview is null then 'void' else approval.status end`;
      for (const batch of chunks(runs)) {
        const rows = await store
          .selectFrom("approval")
          .innerJoin("action", "action.id", "approval.action")
          .select(({ fn }) => ["approval.run", status.as("standing"), fn.countAll<number>().as("count")])
          .where("approval.run", "in", batch)
          .where("action.status", "=", "held")
          .groupBy(["approval.run", "standing"])
          .execute();
        for (const { run, standing, count } of rows) tallies.set(run, { ...tallies.get(run), [standing]: count });
      }
      return tallies;
    },
  };
}

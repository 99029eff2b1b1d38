import { setImmediate as breathe } from "node:timers/promises";
import { headOf } from "../chain/chain.ts";
import type { Store } from "../storage/tables.ts";

export const REVERSAL_OUTCOMES = ["applied", "skipped", "conflict", "failed"] as const;

export interface Reversal {
  direction: "undo" | "redo";
  /** `skipped`: applied, apart from what was in conflict. */
  outcome: (typeof REVERSAL_OUTCOMES)[number];
}

const KINDS = ["reversal", "reversal.conflict", "reversal.failed"];
const ENTRIES_AT_ONCE = 10_000;

function toReversal({ kind, evidence }: { kind: string; evidence: string }): Reversal {
  const { direction, conflicts } = JSON.parse(evidence);
  if (kind === "reversal") return { direction, outcome: conflicts > 0 ? "skipped" : "applied" };
  return { direction, outcome: kind === "reversal.conflict" ? "conflict" : "failed" };
}

export function reversalRecords(store: Store) {
  return {
    /** Each call of what this returns gives the undos and redos, by any process, since the call before. */
    async followReversals(): Promise<() => Promise<Reversal[]>> {
      let seen = (await headOf(store)).seq;
      return async () => {
        const { seq: head } = await headOf(store);
        const found: Reversal[] = [];
        for (let from = seen; from < head; from += ENTRIES_AT_ONCE) {
          const entries = await store
            .selectFrom("entry")
            .select(["kind", "evidence"])
            .where("seq", ">", from)
            .where("seq", "<=", Math.min(head, from + ENTRIES_AT_ONCE))
            .where("kind", "in", KINDS)
            .execute();
          found.push(...entries.map(toReversal));
          // SQLite answers without yielding, and agents are waiting.
          await breathe();
        }
        seen = head;
        return found;
      };
    },
  };
}

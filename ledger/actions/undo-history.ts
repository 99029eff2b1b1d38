import { setImmediate as breathe } from "node:timers/promises";
import { headOf } from "../chain/chain.ts";
import type { Store } from "../storage/tables.ts";

export const UNDO_OUTCOMES = ["applied", "skipped", "conflict", "failed"] as const;

export interface UndoEvent {
  direction: "undo" | "redo";
  /** `skipped`: applied, apart from what was in conflict. */
  outcome: (typeof UNDO_OUTCOMES)[number];
}

const KINDS = ["reversal", "reversal.conflict", "reversal.failed"];
const ENTRIES_AT_ONCE = 10_000;

function toUndoEvent({ kind, evidence }: { kind: string; evidence: string }): UndoEvent {
  const { direction, conflicts } = JSON.parse(evidence);
  if (kind === "reversal") return { direction, outcome: conflicts > 0 ? "skipped" : "applied" };
  return { direction, outcome: kind === "reversal.conflict" ? "conflict" : "failed" };
}

export function undoHistory(store: Store) {
  return {
    /** Each call of what this returns gives the undos and redos, by any process, since the call before. */
    async followUndos(): Promise<() => Promise<UndoEvent[]>> {
      let seen = (await headOf(store)).seq;
      return async () => {
        const { seq: head } = await headOf(store);
        const found: UndoEvent[] = [];
        for (let from = seen; from < head; from += ENTRIES_AT_ONCE) {
          const entries = await store
            .selectFrom("entry")
            .select(["kind", "evidence"])
            .where("seq", ">", from)
            .where("seq", "<=", Math.min(head, from + ENTRIES_AT_ONCE))
            .where("kind", "in", KINDS)
            .execute();
          found.push(...entries.map(toUndoEvent));
          // SQLite answers without yielding, and agents are waiting.
          await breathe();
        }
        seen = head;
        return found;
      };
    },
  };
}

// Keeping track of what an undo leaves to a later one.
import type { UndoPlan } from "../../undo-plan.ts";
import { call, rowOf, run } from "../query.ts";
import { selectedColumns } from "./rules.ts";
import { type Choice, mayLeaveSome, type Undo } from "./workspace.ts";

type Counts = Pick<UndoPlan, "actions" | "actionsLeft"> & { splitsAmounts: boolean };

const SPLIT = "this takes back only a part of a transaction that changed amounts, so check that it splits no transfer";

/** Once the rows are planned. */
export async function settleRows(undo: Undo): Promise<void> {
  const { client, targets, lostLogs } = undo;
  if (!mayLeaveSome(undo)) return;
  await run(client, "undo/settle-logs", lostLogs);
  for (const target of targets) {
    const names = selectedColumns(undo, target);
    const origins = names && target.columns.filter(({ name }) => names.includes(name)).map(({ origin }) => origin);
    await call(client, "settle_table", target.oid, target.keyed, origins ?? null);
  }
}

/** Counts only the actions that a selection is about, and says how many are not finished. */
export async function withActionCounts(choice: Choice, plan: UndoPlan): Promise<UndoPlan> {
  const { client, request } = choice;
  if (!mayLeaveSome(choice) || plan.blocked || request.direction === "redo") return plan;
  const { splitsAmounts, ...counts } = await rowOf<Counts>(client, "undo/count-actions");
  return { ...plan, ...counts, notes: request.selection && splitsAmounts ? [...plan.notes, SPLIT] : plan.notes };
}

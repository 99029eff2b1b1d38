import pg from "pg";
import type { UndoPlan, UndoRequest } from "../../undo-plan.ts";
import { attempt, inTransaction } from "../query.ts";
import { type Choice, chooseActions, gather } from "./gather.ts";
import { joinPlans, planOf, planUndo } from "./plan.ts";
import { Rejected } from "./restore.ts";
import { loadSchemaSteps, previewSchemaSteps } from "./schema-step.ts";

async function previewRows(choice: Choice, withSchemaChanges: boolean): Promise<UndoPlan> {
  const undo = await gather(choice, { plannableOnly: withSchemaChanges });
  // The constraints that count are those that the undo will have put back by then.
  const planned = await attempt(choice.client, () => planUndo(undo, { constraints: !withSchemaChanges }));
  if (!(planned instanceof pg.DatabaseError)) return planned.plan;
  const failure = Rejected.from(planned);
  if (failure instanceof Rejected) return failure.asPlan(planOf(undo));
  throw failure;
}

export function previewUndo(client: pg.Client, request: UndoRequest): Promise<UndoPlan> {
  return inTransaction(client, async () => {
    // One snapshot, so that the application's commits between two queries do not show as conflicts.
    await client.query("set transaction isolation level repeatable read, read only");
    const choice = await chooseActions(client, request);
    const steps = await loadSchemaSteps(client);
    const rows = await previewRows(choice, steps.length > 0);
    return steps.length > 0 ? joinPlans(rows, await previewSchemaSteps(choice, steps, rows)) : rows;
  });
}

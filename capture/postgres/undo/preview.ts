import pg from "pg";
import type { UndoPlan, UndoRequest } from "../../undo-plan.ts";
import { attempt, call, inTransaction } from "../query.ts";
import { chooseActions, locate, readImages } from "./gather.ts";
import { joinPlans, planOf, planUndo } from "./plan.ts";
import { Rejected } from "./restore.ts";
import { firedKinds } from "./rules.ts";
import { loadSchemaSteps, previewSchemaSteps, withSchemaLeft } from "./schema-step.ts";
import { settleRows, withActionCounts } from "./remainder.ts";
import { withRevertPlan } from "./revert-plan.ts";
import type { TriggerPolicy } from "./trigger-policy.ts";
import { type Choice, forcedTables, kindsOn, movesIn, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

const HIDDEN =
  "a dry run cannot see past forced row security without blocking readers, so it checked no later writes or constraints there";

const UNFIRED = "a dry run fires no trigger. If one objects in the undo, its table is put right in silence";

/** Makes the copies that the dry run writes to, and gives the tables that have one. */
async function makeCopies({ client, request, targets }: Undo): Promise<Set<number>> {
  const copied = new Set<number>();
  if (request.definitionsOnly) return copied;
  // An event trigger of the user's may refuse.
  for (const { oid } of targets)
    if (!((await attempt(client, () => call(client, "copy_of", oid))) instanceof pg.DatabaseError)) copied.add(oid);
  return copied;
}

/** Without a row of the tables themselves written or locked. */
async function rehearse(undo: Undo, moving: Target[], copied: ReadonlySet<number>): Promise<string[]> {
  const { client, request } = undo;
  // Filling in a default could draw from a sequence.
  const tried = moving.filter(({ oid, unfilled }) => copied.has(oid) && unfilled.length === 0);
  if (tried.length > 0)
    await call(
      client,
      "apply_moves",
      await kindsOn(client, oidsOf(tried)),
      movesIn(PLANNED),
      "silenced",
      "dry-run",
      JSON.stringify(undo.rules),
    );
  const untried = request.definitionsOnly ? [] : moving.filter((target) => !tried.includes(target));
  return untried.map(({ name }) => `a dry run could not try the writes to ${name} on a copy`);
}

async function previewRows(choice: Choice, hasSchemaSteps: boolean): Promise<UndoPlan> {
  const { client } = choice;
  const withSchemaChanges = hasSchemaSteps && !choice.request.selection;
  const located = await locate(choice, { plannableOnly: hasSchemaSteps });
  const copied = withSchemaChanges ? undefined : await makeCopies(located);
  await client.query("set transaction read only");
  const undo = await readImages(located);
  const hidden = await forcedTables(undo);

  let plan = planOf(undo);
  const failure = await attempt(client, async () => {
    // The constraints that count are those that the undo will have put back by then.
    const planned = await planUndo(undo, { constraints: !withSchemaChanges && hidden.length === 0, hidden });
    plan = await withRevertPlan(undo, planned.plan);
    if (!plan.blocked) await settleRows(undo);
    if (copied && !plan.blocked) plan.notes.push(...(await rehearse(undo, planned.moving, copied)));
  });
  if (hidden.length > 0) plan.notes.push(HIDDEN);
  if (!choice.request.definitionsOnly && firedKinds(undo.rules).length > 0) plan.notes.push(UNFIRED);
  if (!(failure instanceof pg.DatabaseError)) return plan;
  const rejection = Rejected.from(failure);
  if (rejection instanceof Rejected) return rejection.asPlan(planOf(undo));
  throw rejection;
}

export function previewUndo(client: pg.Client, request: UndoRequest, policy: TriggerPolicy): Promise<UndoPlan> {
  return inTransaction(client, async () => {
    // One snapshot, so that the application's commits between two queries do not show as conflicts.
    await client.query("set transaction isolation level repeatable read; savepoint preview");
    const choice = await chooseActions(client, request, policy);
    const steps = await loadSchemaSteps(client);
    const rows = await previewRows(choice, steps.length > 0);
    const whole =
      steps.length > 0 && !request.selection
        ? joinPlans(rows, await previewSchemaSteps(choice, steps, rows))
        : withSchemaLeft(rows, steps);
    const plan = await withActionCounts(choice, whole);
    // Whatever an event trigger wrote about the copies goes too.
    await client.query("rollback to preview");
    return plan;
  });
}

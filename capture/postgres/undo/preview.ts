import pg from "pg";
import type { UndoPlan, UndoRequest } from "../../undo-plan.ts";
import { attempt, call, inTransaction } from "../query.ts";
import { type Choice, chooseActions, locate, readImages } from "./gather.ts";
import { joinPlans, planOf, planUndo } from "./plan.ts";
import { Rejected } from "./restore.ts";
import { loadSchemaSteps, previewSchemaSteps } from "./schema-step.ts";
import { forcedTables, kindsOn, movesIn, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

const HIDDEN =
  "a dry run cannot see past forced row security without blocking readers, so it checked no later writes or constraints there";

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
    await call(client, "apply_moves", await kindsOn(client, oidsOf(tried)), movesIn(PLANNED), "silenced", "dry-run");
  const untried = request.definitionsOnly ? [] : moving.filter((target) => !tried.includes(target));
  return untried.map(({ name }) => `a dry run could not try the writes to ${name} on a copy`);
}

async function previewRows(choice: Choice, withSchemaChanges: boolean): Promise<UndoPlan> {
  const { client } = choice;
  const located = await locate(choice, { plannableOnly: withSchemaChanges });
  const copied = withSchemaChanges ? undefined : await makeCopies(located);
  await client.query("set transaction read only");
  const undo = await readImages(located);
  const hidden = await forcedTables(undo);

  let plan = planOf(undo);
  const failure = await attempt(client, async () => {
    // The constraints that count are those that the undo will have put back by then.
    const planned = await planUndo(undo, { constraints: !withSchemaChanges && hidden.length === 0, hidden });
    plan = planned.plan;
    if (copied && !plan.blocked) plan.notes.push(...(await rehearse(undo, planned.moving, copied)));
  });
  if (hidden.length > 0) plan.notes.push(HIDDEN);
  if (!(failure instanceof pg.DatabaseError)) return plan;
  const rejection = Rejected.from(failure);
  if (rejection instanceof Rejected) return rejection.asPlan(planOf(undo));
  throw rejection;
}

export function previewUndo(client: pg.Client, request: UndoRequest): Promise<UndoPlan> {
  return inTransaction(client, async () => {
    // One snapshot, so that the application's commits between two queries do not show as conflicts.
    await client.query("set transaction isolation level repeatable read; savepoint preview");
    const choice = await chooseActions(client, request);
    const steps = await loadSchemaSteps(client);
    const rows = await previewRows(choice, steps.length > 0);
    const plan = steps.length > 0 ? joinPlans(rows, await previewSchemaSteps(choice, steps, rows)) : rows;
    // Whatever an event trigger wrote about the copies goes too.
    await client.query("rollback to preview");
    return plan;
  });
}

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Failure } from "../../../base/errors.ts";
import type { UndoPlan, UndoRequest } from "../../undo-plan.ts";
import { isLockTimeout, LOCK_TIMEOUT, SHORT_MS } from "../lock-queue.ts";
import { attempt, call, inTransaction, setLocal } from "../query.ts";
import { PATIENCE_MS } from "./blockers.ts";
import { chooseActions, locate, readImages, type Stretch } from "./gather.ts";
import { planOf, planUndo } from "./plan.ts";
import { Rejected } from "./restore.ts";
import { firedKinds } from "./rules.ts";
import { type Lifted, liftedBy } from "./schema-preview/definitions.ts";
import { previewInSequence } from "./schema-preview/sequence.ts";
import { loadSchemaSteps, type SchemaStep, withSchemaLeft } from "./schema-step.ts";
import { settleRows, withActionCounts } from "./remainder.ts";
import { withRevertPlan } from "./revert-plan.ts";
import { Steps, withSteps } from "./steps.ts";
import { planGroups, tableGroups } from "./table-groups.ts";
import type { TriggerPolicy } from "./trigger-policy.ts";
import { type Choice, forcedTables, kindsOn, movesIn, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

const HIDDEN =
  "a dry run cannot see past forced row security without blocking readers, so it checked no later writes or constraints there";

const UNFIRED = "a dry run fires no trigger. If one objects in the undo, its table is put right in silence";

const STAYS_LOCKED = "A table is locked against readers, as by a migration. Try again once that has ended.";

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

/** The plan, and what is in the workspace for it. */
interface Preview {
  plan: UndoPlan;
  undo?: Undo;
  moving: Target[];
}

/** `lifted` is given where schema changes are undone too, or some tables are left out. A stretch `after` a place is planned only for its moves. */
async function previewRows(choice: Choice, stretch: Stretch, lifted?: Lifted[]): Promise<Preview> {
  const { client, request } = choice;
  const located = await locate(choice, stretch);
  const copied = stretch.after ? undefined : await makeCopies(located);
  // Until the savepoint's end.
  await client.query("savepoint reading; set transaction read only");
  const undo = await readImages(located);
  const hidden = await forcedTables(undo);
  const constraints = hidden.length === 0 && !(lifted && stretch.plannableOnly && request.definitionsOnly);

  let preview: Preview = { plan: planOf(undo), undo, moving: [] };
  const failure = await attempt(client, async () => {
    const { plan, moving, unjudged } = await planUndo(undo, { constraints, hidden, lifted });
    preview = { undo, moving, plan: copied ? await withRevertPlan(undo, plan) : plan };
    if (!copied || plan.blocked) return;
    await settleRows(undo);
    for (const oid of unjudged) copied.delete(oid);
    // A copy has its table's present constraints.
    const alike = moving.filter(({ oid }) => !lifted?.some(({ relation }) => relation === oid));
    preview.plan.notes.push(...(await rehearse(undo, alike, copied)));
  });
  await client.query("release reading");
  if (hidden.length > 0) preview.plan.notes.push(HIDDEN);
  if (!request.definitionsOnly && firedKinds(undo.rules).length > 0) preview.plan.notes.push(UNFIRED);
  if (!(failure instanceof pg.DatabaseError)) return preview;
  const rejection = Rejected.from(failure);
  if (rejection instanceof Rejected) return { plan: rejection.asPlan(planOf(undo)), moving: [] };
  throw rejection;
}

export async function previewChoice(choice: Choice, steps: SchemaStep[]): Promise<Preview> {
  const plannableOnly = steps.length > 0;
  if (plannableOnly && !choice.request.selection) {
    const plan = await previewInSequence(choice, steps, (own, lifted, after) =>
      previewRows(own, { plannableOnly, after }, lifted),
    );
    return { plan: await withActionCounts(choice, plan), moving: [] };
  }
  const groups = await tableGroups(choice);
  if (groups.length > 1) {
    const plan = await planGroups(groups, async ({ choice: own, apart }) => {
      return (await previewRows(own, {}, await liftedBy(own.client, { unsettled: apart }))).plan;
    });
    return { plan: await withActionCounts(choice, plan), moving: [] };
  }
  const rows = await previewRows(choice, { plannableOnly });
  return { ...rows, plan: await withActionCounts(choice, withSchemaLeft(rows.plan, steps)) };
}

/** Chooses the actions for the work, and takes back all that it writes. Except for the monitor, it starts again after a lock. */
export async function inPreview<Result>(
  client: pg.Client,
  request: UndoRequest,
  policy: TriggerPolicy,
  work: (choice: Choice, steps: SchemaStep[]) => Promise<Result>,
): Promise<Result> {
  async function once(): Promise<Result> {
    // One snapshot, so that the application's commits between two queries do not show as conflicts.
    await client.query("set transaction isolation level repeatable read; savepoint preview");
    // It holds other tables while it waits, so a long wait could deadlock a migration.
    await setLocal(client, { lock_timeout: request.definitionsOnly ? "1ms" : LOCK_TIMEOUT });
    const result = await work(await chooseActions(client, request, policy), await loadSchemaSteps(client));
    // Whatever an event trigger wrote about the copies goes too.
    await client.query("rollback to preview");
    return result;
  }
  for (const deadline = performance.now() + (request.patienceMs ?? PATIENCE_MS); ; await sleep(SHORT_MS)) {
    try {
      return await inTransaction(client, once);
    } catch (error) {
      if (!isLockTimeout(error) || request.definitionsOnly) throw error;
      if (performance.now() > deadline) throw new Failure(STAYS_LOCKED);
    }
  }
}

export const previewUndo = (client: pg.Client, request: UndoRequest, policy: TriggerPolicy): Promise<UndoPlan> =>
  inPreview(client, request, policy, async (choice, steps) => {
    const count = request.definitionsOnly ? 1 : (await Steps.of(choice, steps))?.count;
    return withSteps((await previewChoice(choice, steps)).plan, count);
  });

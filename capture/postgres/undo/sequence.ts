import pg from "pg";
import type { Conflict, UndoPlan } from "../../undo-plan.ts";
import { call, isAboutData, run, setLocal } from "../query.ts";
import { SchemaCapture } from "../schema/capture.ts";
import { differing } from "../schema/recipe.ts";
import type { Item } from "../schema/script.ts";
import { gather, type Place, type Stretch } from "./gather.ts";
import { holdsMoreThan } from "./lock-table.ts";
import { BRIEF_WAIT_MS, RowLocks } from "./locks.ts";
import { withOpenKeys } from "./open-keys.ts";
import { joinPlans, planOf } from "./plan.ts";
import { undoRows } from "./restore.ts";
import {
  definitionConflicts,
  forecastOf,
  IN_THE_WAY,
  isAlreadyUndone,
  notesOfStep,
  planOfStep,
  type SchemaStep,
  settleSchemaStep,
  survey,
  taskOn,
  valueConflicts,
} from "./schema-step.ts";
import { StaleViews } from "./stale-views.ts";
import { type Choice, obstacle } from "./workspace.ts";

type Failed = Item & { error: string };

/** The undo holds more locks than it has room for. It lets go of everything, and goes on in smaller steps. */
export class OutOfRoom extends Error {}

/** Takes back actions that changed the schema: latest first, each stretch of rows under the schema that it knew. */
class Sequence {
  readonly #client: pg.Client;
  readonly #startedAt = performance.now();
  /** The undo's own steps, by which a redo takes it back in turn. */
  #step = 0;

  constructor(
    private readonly choice: Choice,
    private readonly stale: StaleViews,
  ) {
    this.#client = choice.client;
  }

  async rows(stretch: Stretch): Promise<UndoPlan> {
    if (await this.#isEmpty(stretch)) return this.#nothing;
    await this.#nextStep();
    const plan = await this.#rowsWithinStep(stretch);
    await call(this.#client, "note_layouts_so_far");
    return plan;
  }

  /** A step with conflicts is left out whole. */
  async schema(step: SchemaStep): Promise<UndoPlan> {
    const { room } = this.choice;
    if (room !== undefined && (await holdsMoreThan(this.#client, room))) throw new OutOfRoom();
    await this.#client.query("savepoint schema_step");
    const { conflicts, rows } = await this.#tryStep(step).catch((error: unknown) => {
      if (!(error instanceof pg.DatabaseError) || (error.code !== IN_THE_WAY && !isAboutData(error))) throw error;
      return { conflicts: [obstacle("in-use", error.message)], rows: undefined };
    });
    if (conflicts.length > 0) await this.#client.query("rollback to schema_step");
    else await settleSchemaStep(this.#client, step);
    await this.#client.query("release schema_step");
    const plan = planOfStep(this.choice, step, conflicts);
    if (conflicts.length === 0) await this.stale.add(step.inverse.refreshes);
    if (!rows || conflicts.length > 0) return { ...plan, schema: [], notes: [] };
    plan.notes.push(...(await notesOfStep(this.#client, step.inverse)));
    return joinPlans(plan, rows);
  }

  get #nothing(): UndoPlan {
    return planOf({ ...this.choice, obstacles: [] });
  }

  /** Most of a migration's stretches are, and finding that out by gathering takes a dozen round trips. */
  async #isEmpty({ after, before }: Stretch): Promise<boolean> {
    return (await run(this.#client, "undo/writes-between", after?.tx, after?.step, before?.tx, before?.step)) === 0;
  }

  async #nextStep(): Promise<void> {
    this.#step++;
    for (const name of ["step", "first_open_step"]) await call(this.#client, "set_note", name, this.#step);
    await setLocal(this.#client, { lock_timeout: BRIEF_WAIT_MS });
  }

  async #rowsWithinStep(stretch: Stretch, request = this.choice.request): Promise<UndoPlan> {
    await run(this.#client, "undo/clear-workspace");
    const undo = await gather({ ...this.choice, request, obstacles: [] }, stretch);
    if (undo.targets.length + undo.lostLogs.length === 0) return planOf(undo);
    return undoRows(undo, await RowLocks.for(this.#client, undo.targets), this.#startedAt);
  }

  async #tryStep({ tx, step, inverse, implied }: SchemaStep): Promise<{ conflicts: Conflict[]; rows?: UndoPlan }> {
    const client = this.#client;
    const overwrites = this.choice.request.onConflict === "overwrite";
    await this.#nextStep();
    const now = await survey(client, inverse);
    if (isAlreadyUndone(inverse, now)) return { conflicts: [] };
    const changed = overwrites ? [] : definitionConflicts(inverse, now);
    if (changed.length > 0) return { conflicts: changed };

    // The guards come after the locks, so that no one can write between them and the drop.
    const capture = await SchemaCapture.begin(taskOn(client), this.#step, forecastOf(inverse, now));
    const written = overwrites ? [] : await valueConflicts(client, inverse.guards);
    if (written.length > 0) return { conflicts: written };

    await call(client, "set_note", "overwrite", overwrites ? "yes" : null);
    const waiting = await call<Failed[]>(client, "run_script_alone", JSON.stringify(inverse.beforeRows), "[]");
    // Its table is halfway between two shapes, which no trigger was written for.
    const within = { after: { tx, step: step - 1 }, before: { tx, step: step + 1 } };
    const rows =
      implied || (await this.#isEmpty(within))
        ? this.#nothing
        : await this.#rowsWithinStep(within, { ...this.choice.request, exact: true });
    if (rows.blocked) return { conflicts: [], rows };
    const failed = await call<Failed[]>(
      client,
      "run_script_alone",
      JSON.stringify(inverse.afterRows),
      JSON.stringify(waiting),
    );
    if (failed.length > 0)
      return {
        conflicts: failed
          .slice(0, 1)
          .map(({ error, shown, sql }) => obstacle("in-use", `${error}, in: ${shown || sql}`)),
      };

    const wrong = overwrites ? [] : Object.values(differing(inverse.before, (await capture.end()).fingerprints));
    if (wrong.length > 0)
      return {
        conflicts: wrong.map(({ label }) => obstacle("object-changed", `${label} would not come back as it was`)),
      };

    const { inverse: forRedo, hazards } = await capture.finish({ trusted: true });
    await taskOn(client)("store", { step: this.#step, summary: { hazards }, inverse: forRedo });
    await this.stale.add(forRedo?.refreshes);
    return { conflicts: [], rows };
  }
}

/** `cuts`, latest first, are where one stretch of rows ends: at a schema change, or merely at the start of an action. */
export async function undoInSequence(choice: Choice, given: (SchemaStep | Place)[]): Promise<UndoPlan> {
  await setLocal(choice.client, { lock_timeout: BRIEF_WAIT_MS });
  const stale = new StaleViews(choice);
  const sequence = new Sequence(choice, stale);
  const { actions: [tx = ""] = [], after, before } = choice.step ?? {};
  const [start, end] = [after, before].map((step) => (step === undefined ? undefined : { tx, step }));
  const within = given.filter(({ step }) => step > (after ?? -Infinity) && step < (before ?? Infinity));
  const cuts = withOpenKeys(await stale.takeFrom(within));
  const parts = cuts.flatMap((cut, index) => {
    const rows = () => sequence.rows({ after: cut, before: cuts[index - 1] ?? end });
    if (!("inverse" in cut)) return [rows];
    const schema = () => sequence.schema(cut);
    return cut.inverse.precedesLaterRows ? [schema, rows] : [rows, schema];
  });
  let plan = planOf(choice);
  for (const part of [
    ...parts,
    () => sequence.rows({ after: start, before: cuts.at(-1) ?? end }),
    () => stale.refresh(),
  ]) {
    if (plan.blocked) break;
    plan = joinPlans(plan, await part());
  }
  // What is left there would give the last stretch's deltas to all of them.
  await run(choice.client, "undo/clear-workspace");
  return plan;
}

import pg from "pg";
import type { Conflict, UndoPlan } from "../../undo-plan.ts";
import { attempt, call, NOT_PERMITTED, rowsOf, run } from "../query.ts";
import type { Task } from "../schema/task.ts";
import type { Forecast } from "../schema/forecast.ts";
import type { Inverse } from "../schema/stored-inverse.ts";
import { differing, isColumn, type Fingerprints, type TableShape } from "../schema/recipe.ts";
import { readable } from "../schema/script.ts";
import { saveColumns, saveWhole } from "../schema/table-change.ts";
import type { Place } from "./gather.ts";
import { planOf } from "./plan.ts";
import { type Choice, obstacle } from "./workspace.ts";

export interface SchemaStep extends Place {
  inverse: Inverse;
  /** No statement of the run's, but a step that the undo needs on the way. It has no rows. */
  implied?: boolean;
}

/** The objects of a step, as they are now. */
export interface Survey {
  ids: string[];
  fingerprints: Fingerprints;
  /** The stamps of the columns that the step has nothing to do with. They have no fingerprints here. */
  leftOut: string[];
  /** What others have hung on the objects that the undo would drop. */
  attached: string[];
  shapes: TableShape[];
}

/** Raised by Belay's routines when someone else's work is in the way. */
export const IN_THE_WAY = "BL001";

const NO_SUCH_TABLE_OR_COLUMN = ["42P01", "42703", "3F000"];

/** Latest first. */
export const loadSchemaSteps = (client: pg.Client): Promise<SchemaStep[]> => rowsOf(client, "undo/schema-steps");

const SCHEMA_LEFT =
  "a selection takes back no change of schema, nor the earlier rows of a table that one reshaped; undo those actions whole";

export const withSchemaLeft = (plan: UndoPlan, steps: SchemaStep[]): UndoPlan =>
  steps.length > 0 ? { ...plan, notes: [...plan.notes, SCHEMA_LEFT] } : plan;

export async function settleSchemaStep(client: pg.Client, { tx, step, implied }: SchemaStep): Promise<void> {
  if (!implied) await run(client, "undo/settle-schema-step", tx, step);
}

export const taskOn =
  (client: pg.Client): Task =>
  (task, request) =>
    call(client, "schema_task", { ...request, task });

export function survey(client: pg.Client, { scope, before, created }: Inverse): Promise<Survey> {
  const addresses = [...new Set([...scope, ...Object.keys(before)])];
  return taskOn(client)("survey", {
    addresses,
    created,
    made: created.filter((address) => address.startsWith('["table",')),
  });
}

/** Someone has already put the definitions back, and there are no values to go with them. */
export function isAlreadyUndone({ before, after, beforeRows }: Inverse, { fingerprints }: Survey): boolean {
  const restoresValues = beforeRows.flat().some(({ shown }) => shown);
  const gone = Object.keys(after).every((address) => before[address] || !fingerprints[address]);
  return !restoresValues && gone && Object.keys(differing(before, fingerprints)).length === 0;
}

/** What others have done to the step's objects since. */
export function definitionConflicts({ before, after, scope, created }: Inverse, now: Survey): Conflict[] {
  const doomed = new Set(
    created.filter((address) => !isColumn(address)).map((address) => now.fingerprints[address]?.id),
  );
  const known = new Set(scope);
  const added = Object.entries(now.fingerprints).filter(
    ([address, { id, member }]) => member !== 0 && doomed.has(id) && !known.has(address),
  );
  // Someone's CLUSTER is housekeeping, and no reason to keep an index.
  const changed = Object.entries(differing(after, now.fingerprints)).filter(
    ([address, { digest }]) => digest !== now.fingerprints[address]?.unclustered,
  );
  return [
    ...changed.map(([address, { label }]) =>
      obstacle("object-changed", `${label} was ${now.fingerprints[address] ? "changed" : "dropped or renamed"} since`),
    ),
    ...Object.entries(before)
      .filter(([address]) => !after[address] && now.fingerprints[address])
      .map(([, { label }]) => obstacle("name-taken", `the name of ${label} has been used again`)),
    ...[...added.map(([, { label }]) => label), ...now.attached].map((label) =>
      obstacle("in-use", `someone has added ${label}`),
    ),
  ];
}

export async function valueConflicts(client: pg.Client, guards: Inverse["guards"]): Promise<Conflict[]> {
  const conflicts: Conflict[] = [];
  for (const { sql } of guards) {
    const failure = await attempt(client, () => client.query(sql));
    if (!(failure instanceof pg.DatabaseError)) continue;
    if (failure.code === NOT_PERMITTED) conflicts.push(obstacle("rejected", failure.message));
    else if ([IN_THE_WAY, ...NO_SUCH_TABLE_OR_COLUMN].includes(failure.code ?? ""))
      conflicts.push(obstacle("in-use", failure.message));
    else throw failure;
  }
  return conflicts;
}

/** An undo is itself a schema change, and what it destroys is saved for the redo. */
export function forecastOf({ undoLoses, before }: Inverse, { ids, shapes, leftOut }: Survey): Forecast {
  const precautions = shapes.flatMap((table) => {
    const loses = undoLoses[table.name];
    if (loses === undefined) return [];
    return loses === null ? saveWhole(table) : saveColumns(table, loses.columns, loses.whole);
  });
  const altered = Object.fromEntries(ids.map((id) => [id, true]));
  // An undo that has to bring something back may rewrite other columns on the way.
  const leftAlone = Object.keys(before).length === 0 ? leftOut : [];
  return { scope: ids, touched: ids, precautions, emptied: [], altered, leftAlone };
}

/** What the step's routines had to say of the way that they took. */
export async function notesOfStep(client: pg.Client, { beforeRows, afterRows }: Inverse): Promise<string[]> {
  const mayTell = [...beforeRows, ...afterRows].flat().some(({ sql }) => /^select belay\.\w+_labels\(/.test(sql));
  return mayTell ? call(client, "take_told") : [];
}

export function planOfStep(choice: Choice, { inverse }: SchemaStep, conflicts: Conflict[]): UndoPlan {
  const notes = inverse.movedColumns.map((column) => `${column} comes back as the last column of its table`);
  return { ...planOf({ ...choice, obstacles: conflicts }), schema: readable(inverse), notes };
}

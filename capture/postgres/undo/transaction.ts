// One transaction of an undo: the ways of doing it, and trying again.
import pg from "pg";
import type { UndoPlan, UndoResult } from "../../undo-plan.ts";
import { call, rowsOf } from "../query.ts";
import type { Inverse } from "../schema/stored-inverse.ts";
import type { Blockers } from "./blockers.ts";
import { locate, type Place, readImages } from "./gather.ts";
import { RowLocks } from "./locks.ts";
import { planOf } from "./plan.ts";
import { Busy, Rejected, undoRows } from "./restore.ts";
import { type SchemaStep, withSchemaLeft } from "./schema-step.ts";
import { undoInSequence } from "./sequence.ts";
import { withActionCounts } from "./remainder.ts";
import { type Choice, mayLeaveSome } from "./workspace.ts";
import { undoDirectly, undoUntouched } from "./untouched.ts";

/** A rejection that repeats is no race. */
const MOST_REJECTIONS = 3;
const MOST_UNDONE_ONE_BY_ONE = 1000;
const BUSY = new Set(["55P03", "57014", "40P01"]);

const isBusy = (error: unknown): boolean =>
  error instanceof Busy || (error instanceof pg.DatabaseError && BUSY.has(error.code ?? ""));

function record(choice: Choice): Promise<unknown> {
  const { client, request } = choice;
  return call(client, "record_undo", request.runs[0], request.direction === "redo", mayLeaveSome(choice));
}

/** Does what has to be done only once, and returns the rest, which may have to be tried several times. */
async function prepare(choice: Choice, steps: SchemaStep[], blockers: Blockers): Promise<() => Promise<UndoPlan>> {
  const isSequence = choice.step !== undefined || (steps.length > 0 && !choice.request.selection);
  const located = isSequence ? undefined : await locate(choice, { plannableOnly: steps.length > 0 });
  const plain = located && (await blockers.outlast(() => undoDirectly(located)));
  // Only now, since nothing turns capture off again.
  await call(choice.client, "begin_capture");
  if (!located) return () => undoInSequence(choice, steps);
  const done = plain ?? (await blockers.outlast(() => undoUntouched(located)));
  if (done) return async () => done;
  const undo = await readImages(located);
  const locks = await RowLocks.for(choice.client, undo.targets);
  return async () => withSchemaLeft(await undoRows(undo, locks), steps);
}

/** Each action's own undo was drilled, but their sum was not, and may need a privilege that none of them did. */
async function oneByOne(choice: Choice): Promise<(() => Promise<UndoPlan>) | undefined> {
  if (choice.request.selection || choice.actions > MOST_UNDONE_ONE_BY_ONE) return undefined;
  const cuts = await rowsOf<Place & { inverse: Inverse | null }>(choice.client, "undo/action-cuts");
  return () =>
    undoInSequence(
      choice,
      cuts.map(({ inverse, ...place }) => (inverse ? { ...place, inverse } : place)),
    );
}

/** Within the open transaction, captured like any write. `steps` are the chosen actions' schema changes. */
export async function undoPatiently(choice: Choice, steps: SchemaStep[], blockers: Blockers): Promise<UndoResult> {
  const { client } = choice;
  let tryOnce = await prepare(choice, steps, blockers);
  let rejections = 0;
  /** Undefined, with every lock let go, if it has to be tried again. */
  async function tryAndRecord(): Promise<UndoResult | undefined> {
    try {
      const plan = await withActionCounts(choice, await tryOnce());
      const applied = !plan.blocked && plan.actions > 0;
      // The commit would fire them as this connection's role.
      if (applied)
        await call(client, "fire_agents_deferred").catch((error: unknown) =>
          Promise.reject(Rejected.from(error, plan)),
        );
      await (applied ? record(choice) : client.query("rollback to unlocked"));
      return { ...plan, applied };
    } catch (error) {
      if (!(error instanceof Rejected) && !isBusy(error)) throw error;
      await client.query("rollback to unlocked");
      if (!(error instanceof Rejected)) return undefined;
      if (++rejections === MOST_REJECTIONS) return { ...error.asPlan(planOf(choice)), applied: false };
      if (rejections === MOST_REJECTIONS - 1) tryOnce = (await oneByOne(choice)) ?? tryOnce;
      return undefined;
    }
  }

  await client.query("savepoint unlocked");
  return blockers.retry(tryAndRecord);
}

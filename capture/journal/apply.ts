import pLimit from "p-limit";
import { messageOf } from "../../base/errors.ts";
import type { Alias, Progress, StoredChange } from "../../ledger/actions/journal-changes.ts";
import { chunks } from "../../ledger/storage/tables.ts";
import type { Conflict, UndoRequest } from "../undo-plan.ts";
import { type Journal, Mismatch, Overtaken } from "./driver.ts";
import { conflictAt, type PlannedChange } from "./examine.ts";
import { grouped, type JournalPlan, SIDE_BY_SIDE } from "./plan.ts";
import { unfinished } from "./summary.ts";

export interface Applied {
  /** What stopped it, or under `skip` what was overtaken and left. */
  conflicts: Conflict[];
  finished: boolean;
  /** How many targets were written. */
  written: number;
  actionsLeft: number;
}

const marked = (changes: StoredChange[], progress: Progress) => changes.map((change) => ({ ...change, progress }));

/** Saves what the move will replace, as the state that the opposite move wants. */
async function keepCurrent({ driver, move, arrived, overwrites }: PlannedChange): Promise<void> {
  const undoing = move.direction === "undo";
  const holder = move.changes.at(undoing ? -1 : 0);
  if (!holder) return;
  if (arrived) holder.after ??= move.current;
  else if (undoing || overwrites) {
    move.current = await driver.keep(move, holder.action);
    holder[undoing ? "after" : "before"] = move.current;
  }
}

function failure(planned: PlannedChange, error: unknown): Conflict {
  const { noun } = planned.driver.label(planned.move.target);
  if (!(error instanceof Overtaken)) return conflictAt(planned, { kind: "rejected", reason: messageOf(error) });
  return conflictAt(planned, { kind: "object-changed", reason: `someone else changed the ${noun} just now` });
}

/**
 * Every image that the way back needs is saved before the first write. A change is marked `moving` before its target
 * is touched, so that a repeat after a kill knows to compare contents.
 */
export async function applyPlan(
  { ledger: { journal }, kind }: Journal,
  plan: JournalPlan,
  request: UndoRequest,
): Promise<Applied> {
  const undoing = request.direction === "undo";
  const limit = pLimit(SIDE_BY_SIDE);
  const result: Applied = { conflicts: [], finished: false, written: 0, actionsLeft: 0 };
  const overtaken: StoredChange[] = [];
  const dropped = new Set<PlannedChange>();
  let stopped = false;

  async function attempt(
    plannedChanges: PlannedChange[],
    phase: string,
    work: (planned: PlannedChange) => Promise<void>,
  ): Promise<void> {
    await limit.map(plannedChanges, async (planned) => {
      if (stopped || dropped.has(planned)) return;
      request.onProgress?.({ phase, done: result.written, total: plan.plannedChanges.length });
      await work(planned).catch((error: unknown) => {
        result.conflicts.push(failure(planned, error));
        dropped.add(planned);
        if (error instanceof Overtaken && request.onConflict === "skip") overtaken.push(...planned.move.changes);
        else stopped = true;
      });
    });
  }

  function noteWrite(error: unknown): never {
    if (error instanceof Mismatch) result.written++;
    throw error;
  }

  await attempt(plan.plannedChanges, "saving what it replaces", keepCurrent);
  const staged = plan.plannedChanges
    .map((planned) => ({ planned, stage: planned.driver.stage(planned.move) }))
    .toSorted((a, b) => a.stage - b.stage);
  for (const stage of grouped(staged, (one) => String(one.stage)).values()) {
    for (const batch of chunks(stage.flatMap(({ planned }) => (dropped.has(planned) ? [] : [planned])))) {
      if (stopped) return result;
      await journal.saveProgress(batch.flatMap(({ move }) => marked(move.changes, "moving")));
      const done: StoredChange[] = [];
      const aliases: Alias[] = [];
      await attempt(batch, "restoring", async ({ driver, move, arrived, standsFor }) => {
        const identity = driver.identity(arrived ? move.current : await driver.restore(move).catch(noteWrite));
        if (identity !== standsFor) aliases.push({ kind, target: move.target, identity, standsFor });
        done.push(...marked(move.changes, undoing ? "reverted" : "applied"));
        if (!arrived) result.written++;
      });
      await journal.saveProgress(done, aliases);
    }
  }
  if (stopped) return result;
  // What was overtaken gets back the progress that it had.
  await journal.saveProgress([...overtaken, ...marked(plan.kept, undoing ? "skipped" : "applied")]);
  const left = unfinished(plan.actions, [...plan.left, ...overtaken]);
  const finished = plan.actions.filter((action) => !left.has(action));
  const moved = new Set(
    plan.plannedChanges.flatMap((planned) =>
      dropped.has(planned) ? [] : planned.move.changes.map(({ action }) => action),
    ),
  );
  // An action in doubt that was passed over stays in doubt, so that its outcome is still looked for.
  const partly = [...left].filter(({ id, status }) => moved.has(id) || (status !== "pending" && status !== "unknown"));
  await journal.markReversed(partly, "partly-undone");
  await journal.markReversed(finished, undoing ? "undone" : "committed");
  return { ...result, finished: true, actionsLeft: left.size };
}

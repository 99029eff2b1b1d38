// An undo that goes ahead only as it was shown to the person who signed for it.
import { isDeepStrictEqual } from "node:util";
import { Refused } from "../base/errors.ts";
import { choicesFor } from "../capture/resolutions.ts";
import { digestOf } from "../ledger/chain/chain.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Undoable, UndoOptions } from "./undo-options.ts";
import { applyUndo, planUndo } from "./undo.ts";

/**
 * The digest covers what was asked and what would be done. It leaves out present values and estimates, which the
 * application moves all the time without changing what the undo does.
 */
export async function planToSign(ledger: Ledger, resources: Undoable, options: UndoOptions) {
  const plan = await planUndo(ledger, resources, options);
  const { id, direction, onConflict, exact, since, until, selection, resolutions = [] } = options;
  const { actions, actionsLeft, tables, places, schema, conflicts, conflictCount, irreversible, revert } = plan;
  const asked = [id, direction, onConflict, exact, since, until, selection, [...resolutions]];
  const left = [conflicts.map((conflict) => conflict.id).toSorted(), conflictCount, irreversible];
  const done = [actions, actionsLeft, tables, places, schema, revert?.triggers, revert?.locks];
  const offered = conflicts.map((conflict) => ({ ...conflict, choices: choicesFor(conflict, direction) }));
  return { ...plan, conflicts: offered, digest: digestOf(JSON.stringify([asked, done, left])) };
}

const changedPlan = () =>
  new Refused("Nothing was changed, because the plan is no longer the one that was signed. Plan it again.");

export async function applySignedUndo(ledger: Ledger, resources: Undoable, options: UndoOptions, digest: string) {
  await resources.sync(ledger);
  const { since } = options;
  const runs = await ledger.family(options.id);
  // The agent may commit again between the plan and the undo, and no one has signed for that.
  const until = (await ledger.lastActionAt({ runs, since, until: options.until })) ?? options.until;
  const counted = await ledger.countCaptured({ runs, since, until });
  if ((await planToSign(ledger, resources, options)).digest !== digest) throw changedPlan();
  if (runs.length > 0) {
    // So may a transaction that was recorded before the last action, and was slow to commit.
    await resources.disconnect(runs);
    await resources.sync(ledger);
    if (!isDeepStrictEqual(await ledger.countCaptured({ runs, since, until }), counted)) throw changedPlan();
  }
  return applyUndo(ledger, resources, { ...options, until });
}

import pg from "pg";
import type { UndoPlan } from "../../undo-plan.ts";
import { attempt, call, rowsOf, setLocal } from "../query.ts";
import { BRIEF_WAIT_MS } from "./locks.ts";
import { describeMoves, planOf } from "./plan.ts";
import { Rejected, restore } from "./restore.ts";
import { settleRows } from "./remainder.ts";
import { withRevertPlan } from "./revert-plan.ts";
import { chooseJoins, movesIn, oidsOf, PHASES, type Undo } from "./workspace.ts";

/** Below this, planning row by row costs too little to be worth a second try that may fail. */
export const FEWEST_UNTOUCHED_ROWS = 1000;
const REVERSED = "pg_temp.belay_reversed_move";

/** Whether the whole of each action goes, with no log, stamp or trigger to make the undo differ from its images. */
function isMereReversal({ request, targets, obstacles, lostLogs, isRemainder, rules }: Undo): boolean {
  if (request.selection || obstacles.length > 0 || lostLogs.length > 0 || isRemainder) return false;
  if (Object.values(rules).some((rule) => rule?.log ?? rule?.stamps ?? rule?.fires?.length)) return false;
  return targets.every(({ layouts }) =>
    [...layouts.values()].every(({ isNeedless, converted }) => isNeedless && converted.length === 0),
  );
}

/** Asked beforehand, so that nothing cascades into a stranger's row: a table without capture would not even show it. */
async function breaksReference(undo: Undo): Promise<boolean> {
  await chooseJoins(undo);
  const oids = oidsOf(undo.targets);
  return (await rowsOf(undo.client, "undo/broken-reference", oids, movesIn(REVERSED), false)).length > 0;
}

async function reverseDirectly(undo: Undo): Promise<boolean> {
  const { client, advance } = undo;
  const inverse = await call<string | null>(client, "direct_undo_sql");
  if (inverse === null || (await breaksReference(undo))) return false;
  advance("restoring", 0);
  if (!(await call<boolean>(client, "run_direct_undo", inverse))) return false;
  for (const phase of PHASES) advance(phase, Infinity);
  return true;
}

async function reverseCaptured(undo: Undo): Promise<boolean> {
  const { client, targets, advance } = undo;
  if (targets.reduce((sum, { rows }) => sum + rows, 0) < FEWEST_UNTOUCHED_ROWS) return false;
  for (const { oid } of targets) if (!(await call<boolean>(client, "looks_untouched", oid))) return false;
  advance("reading images", Infinity);
  advance("comparing", Infinity);

  if (await breaksReference(undo)) return false;
  advance("checking constraints", Infinity);
  return restore(undo, targets, REVERSED).then(
    () => true,
    (error: unknown) => (error instanceof Rejected ? false : Promise.reject(error)),
  );
}

/** If the way does not work out, it returns undefined with nothing changed and no row locked. */
async function tryWay(undo: Undo, reverse: (undo: Undo) => Promise<boolean>): Promise<UndoPlan | undefined> {
  if (!isMereReversal(undo)) return undefined;
  const outcome = await attempt(undo.client, async () => {
    await setLocal(undo.client, { lock_timeout: BRIEF_WAIT_MS });
    if (!(await reverse(undo))) {
      await undo.client.query("rollback to attempt");
      return undefined;
    }
    const { tables, sample } = await describeMoves(undo, "undo/count-own-images", "undo/sample-own-images");
    await settleRows(undo);
    return withRevertPlan(undo, { ...planOf(undo), tables, sample });
  });
  return outcome instanceof pg.DatabaseError ? undefined : outcome;
}

/** For rows that were written once and that nobody has touched since, on tables where nothing of the user's runs. */
export const undoDirectly = (undo: Undo): Promise<UndoPlan | undefined> => tryWay(undo, reverseDirectly);

/** The same on any table, for many rows. */
export const undoUntouched = (undo: Undo): Promise<UndoPlan | undefined> => tryWay(undo, reverseCaptured);

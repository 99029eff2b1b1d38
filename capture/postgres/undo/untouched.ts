import pg from "pg";
import type { UndoPlan } from "../../undo-plan.ts";
import { attempt, call, rowsOf, setLocal } from "../query.ts";
import { BRIEF_WAIT_MS } from "./locks.ts";
import { describeMoves, planOf } from "./plan.ts";
import { restore } from "./restore.ts";
import { settleRows } from "./remainder.ts";
import { type Reverted, withRevertPlan } from "./revert-plan.ts";
import type { Rules, TableRules } from "./trigger-policy.ts";
import { firedKinds, mutedTriggers } from "./rules.ts";
import { chooseJoins, movesIn, oidsOf, PHASES, type Target, type Undo } from "./workspace.ts";

/** Below this, planning row by row costs too little to be worth a second try that may fail. */
export const FEWEST_UNTOUCHED_ROWS = 1000;
const REVERSED = "pg_temp.belay_reversed_move";

/** Whether each image of the tables is a move as it stands. Where triggers fire, that takes a single round. */
function takesImagesAsMoves({ request, targets, obstacles, isRemainder, rules }: Undo): boolean {
  if (request.selection || obstacles.length > 0 || isRemainder) return false;
  const onlyFires = (rule: TableRules = {}) => rule.fires?.length && !rule.derived && !rule.comesAndGoes;
  if (firedKinds(rules).length > 0 && !targets.every(({ oid }) => onlyFires(rules[oid]))) return false;
  return targets.every(
    ({ oid, layouts }) =>
      !rules[oid]?.log &&
      [...layouts.values()].every(({ isNeedless, converted }) => isNeedless && converted.length === 0),
  );
}

/** Leaves out the logs that only triggers wrote, all of whose rows stay. */
function withoutLogs(undo: Undo): Undo {
  const stays = ({ oid }: Target) => undo.rules[oid]?.log && undo.rules[oid].derived && undo.rules[oid].appended;
  return { ...undo, targets: undo.targets.filter((target) => !stays(target)), unselected: undo.targets.filter(stays) };
}

/** Asked beforehand, so that nothing cascades into a stranger's row: a table without capture would not even show it. */
async function breaksReference(undo: Undo): Promise<boolean> {
  await chooseJoins(undo);
  const oids = oidsOf(undo.targets);
  return (await rowsOf(undo.client, "undo/broken-reference", oids, movesIn(REVERSED))).length > 0;
}

/** Undefined if the way does not work out. */
type Way = (undo: Undo) => Promise<Reverted | undefined>;

/** The checks that come before many rows are written. */
async function looksUntouched(undo: Undo): Promise<boolean> {
  const { client, targets, advance } = undo;
  if (targets.reduce((sum, { rows }) => sum + rows, 0) < FEWEST_UNTOUCHED_ROWS) return false;
  for (const { oid } of targets) if (!(await call<boolean>(client, "looks_untouched", oid))) return false;
  advance("reading images", Infinity);
  advance("comparing", Infinity);
  if (await breaksReference(undo)) return false;
  advance("checking constraints", Infinity);
  return true;
}

async function runDirectly(undo: Undo): Promise<Rules | null> {
  const { client, rules, targets, lostLogs } = undo;
  if (firedKinds(rules).length > 0) {
    if (mutedTriggers(undo).length > 0 || !(await looksUntouched(undo))) return null;
    return call(client, "run_direct_revert", oidsOf(targets), movesIn(REVERSED), JSON.stringify(rules));
  }
  if (lostLogs.length > 0 || Object.values(rules).some((rule) => rule?.log ?? rule?.stamps)) return null;
  const inverse = await call<string | null>(client, "direct_undo_sql");
  if (inverse === null || (await breaksReference(undo))) return null;
  return (await call<boolean>(client, "run_direct_undo", inverse)) ? rules : null;
}

const reverseDirectly: Way = async (undo) => {
  const rules = await runDirectly(undo);
  if (!rules) return undefined;
  await call(undo.client, "note_rules", JSON.stringify(rules));
  for (const phase of PHASES) undo.advance(phase, Infinity);
  return { rules, refusals: {} };
};

const reverseCaptured: Way = async (undo) => {
  // What it did is read from its images, which would count a row twice that had to be put right after its triggers.
  if (firedKinds(undo.rules).length > 0 || !(await looksUntouched(undo))) return undefined;
  return restore(undo, undo.targets, REVERSED);
};

/** If the way does not work out, it returns undefined with nothing changed and no row locked. */
async function tryWay(whole: Undo, reverse: Way): Promise<UndoPlan | undefined> {
  const undo = withoutLogs(whole);
  if (!takesImagesAsMoves(undo)) return undefined;
  const outcome = await attempt(undo.client, async () => {
    await setLocal(undo.client, { lock_timeout: BRIEF_WAIT_MS });
    const reverted = await reverse(undo);
    if (!reverted) {
      await undo.client.query("rollback to attempt");
      return undefined;
    }
    const { tables, sample } = await describeMoves(undo, "undo/count-own-images", "undo/sample-own-images");
    await settleRows(undo);
    return withRevertPlan(undo, { ...planOf(undo), tables, sample }, reverted);
  });
  return outcome instanceof pg.DatabaseError ? undefined : outcome;
}

/** For rows that were written once and that nobody has touched since, with no need for the capture triggers. */
export const undoDirectly = (undo: Undo): Promise<UndoPlan | undefined> => tryWay(undo, reverseDirectly);

/** The same on any table, for many rows. */
export const undoUntouched = (undo: Undo): Promise<UndoPlan | undefined> => tryWay(undo, reverseCaptured);

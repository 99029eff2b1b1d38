import pg from "pg";
import type { UndoPlan } from "../../undo-plan.ts";
import { call, isAboutData } from "../query.ts";
import type { RowLocks } from "./locks.ts";
import { joinPlans, planUndo } from "./plan.ts";
import { settleRows } from "./remainder.ts";
import { type Reverted, withRevertPlan } from "./revert-plan.ts";
import { mutedTriggers } from "./rules.ts";
import { forcedTables, movesIn, obstacle, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

/** Raised by `belay.apply_moves` when the rows did not come out as planned. */
const UNVERIFIED = "P0B01";

/** A function, table or type that the user's own code names. */
const NOT_FOUND = new Set(["42883", "42P01", "42704"]);

/** Others hold locks that the undo needs. It lets go of everything, and tries again. */
export class Busy extends Error {}

/** The undo did not do what was planned. That may be a race, which the next plan will see. */
export class Rejected extends Error {
  constructor(
    reason: string,
    readonly plan?: UndoPlan,
  ) {
    super(reason);
  }

  static from(error: unknown, plan?: UndoPlan): unknown {
    const isOurs = error instanceof pg.DatabaseError && (isAboutData(error) || NOT_FOUND.has(error.code ?? ""));
    if (!isOurs) return error;
    return new Rejected(
      error.code === UNVERIFIED ? error.message : `Postgres rejected the undo: ${error.message}`,
      plan,
    );
  }

  asPlan(fallback: UndoPlan): UndoPlan {
    const plan = this.plan ?? fallback;
    const conflicts = [obstacle("rejected", this.message)];
    return joinPlans({ ...plan, tables: [], sample: [], schema: [], conflicts, conflictCount: 1, blocked: true }, plan);
  }
}

/** Applies and verifies the moves. */
export async function restore(undo: Undo, moving: Target[], view = PLANNED): Promise<Reverted> {
  const { client, policy, advance } = undo;
  const [moves, oids] = [movesIn(view), oidsOf(moving)];
  for (const { oid, unfilled } of moving) if (unfilled.length > 0) await call(client, "fill_defaults", oid, unfilled);

  advance("restoring", 0);
  const rules = { ...undo.rules };
  for (const [oid, kept] of undo.keptColumns) if (kept.size > 0) rules[oid] = { ...rules[oid], kept: [...kept] };
  const given = [rules, policy.tables(), mutedTriggers(undo)].map((value) => JSON.stringify(value));
  const reverted = await call<Reverted>(client, "restore_moves", oids, moves, ...given);
  advance("restoring", Infinity);
  advance("verifying", Infinity);
  return reverted;
}

/** A part of a transaction can leave a state that never was. A constraint trigger that says so is not to be silenced. */
function requireConstraintTriggers({ request, triggers }: Undo, plan: UndoPlan, { refusals }: Reverted): void {
  if (!request.selection && plan.conflictCount === 0) return;
  const objector = triggers.find(({ relation, isConstraint }) => isConstraint && refusals[relation]);
  if (objector)
    throw new Rejected(
      `undoing only this part fails while the constraint trigger ${objector.name} is enabled: ${refusals[objector.relation]}`,
      plan,
    );
}

/** Locks the rows, plans against them, and unless the plan is blocked, puts them back. */
export async function undoRows(undo: Undo, locks: RowLocks, firstLockAt?: number): Promise<UndoPlan> {
  const { client } = undo;
  let plan: UndoPlan | undefined;
  try {
    const deadline = locks.deadlineAfter(firstLockAt);
    const taken = await locks.takeTables(undo, deadline);
    const forced = await forcedTables(undo);
    await call(client, "force_row_security", forced, false);
    if (!(await locks.takeRows(deadline))) throw new Busy();

    const planned = await planUndo(undo);
    plan = planned.plan;
    if (!plan.blocked) await settleRows(undo);
    const isDue = !plan.blocked && planned.moving.length > 0;
    const reverted = isDue ? await locks.whileWriting(() => restore(undo, planned.moving)) : undefined;
    if (reverted) requireConstraintTriggers(undo, plan, reverted);
    await call(client, "force_row_security", forced, true);
    return await withRevertPlan(undo, plan, reverted, taken);
  } catch (error) {
    throw Rejected.from(error, plan);
  }
}

import pg from "pg";
import type { UndoPlan } from "../../undo-plan.ts";
import { call, isAboutData, rowsOf } from "../query.ts";
import type { RowLocks } from "./locks.ts";
import { joinPlans, planUndo } from "./plan.ts";
import { forcedTables, kindsOn, movesIn, obstacle, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

/** Raised by `belay.apply_moves` when the rows did not come out as planned. */
const UNVERIFIED = "P0B01";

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
    const isOurs = error instanceof pg.DatabaseError && isAboutData(error);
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

/** Applies and verifies the moves. Returns what else went wrong, if anything did. */
export async function restore(
  { client, advance }: Undo,
  moving: Target[],
  view = PLANNED,
): Promise<string | undefined> {
  const [moves, oids] = [movesIn(view), oidsOf(moving)];
  for (const { oid, unfilled } of moving) if (unfilled.length > 0) await call(client, "fill_defaults", oid, unfilled);

  advance("restoring", 0);
  const way = await call<string | null>(client, "apply_moves", await kindsOn(client, oids), moves, "silenced", "undo");
  advance("restoring", Infinity);

  advance("verifying", 0);
  const [broken] =
    way === "replica" ? await rowsOf<{ reason: string }>(client, "undo/broken-reference", oids, moves, true) : [];
  advance("verifying", Infinity);
  return broken && `a row would be left dangling: ${broken.reason}`;
}

/** Locks the rows, plans against them, and unless the plan is blocked, puts them back. */
export async function undoRows(undo: Undo, locks: RowLocks, firstLockAt?: number): Promise<UndoPlan> {
  const { client } = undo;
  let plan: UndoPlan | undefined;
  try {
    const deadline = locks.deadlineAfter(firstLockAt);
    if (!(await locks.takeTables(deadline))) throw new Busy();
    const forced = await forcedTables(undo);
    await call(client, "force_row_security", forced, false);
    if (!(await locks.takeRows(deadline))) throw new Busy();

    const planned = await planUndo(undo);
    plan = planned.plan;
    const isDue = !plan.blocked && planned.moving.length > 0;
    const fault = isDue ? await locks.whileWriting(() => restore(undo, planned.moving)) : undefined;
    if (fault) throw new Rejected(fault, plan);
    await call(client, "force_row_security", forced, true);
    return plan;
  } catch (error) {
    throw Rejected.from(error, plan);
  }
}

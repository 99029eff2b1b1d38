import pg from "pg";
import type { UndoPlan } from "../../undo-plan.ts";
import { call, isAboutData, rowsOf, runGenerated } from "../query.ts";
import type { RowLocks } from "./locks.ts";
import { joinPlans, planUndo } from "./plan.ts";
import { movesIn, obstacle, PLANNED, type Target, type Undo } from "./workspace.ts";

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
    return isOurs ? new Rejected(`Postgres rejected the undo: ${error.message}`, plan) : error;
  }

  asPlan(fallback: UndoPlan): UndoPlan {
    const plan = this.plan ?? fallback;
    const conflicts = [obstacle("rejected", this.message)];
    return joinPlans({ ...plan, tables: [], sample: [], schema: [], conflicts, conflictCount: 1, blocked: true }, plan);
  }
}

/** Runs the moves and checks what they did. Returns what went wrong, if anything did. */
export async function restore(
  { client, advance }: Undo,
  moving: Target[],
  view = PLANNED,
): Promise<string | undefined> {
  const moves = movesIn(view);
  const oids = moving.map(({ oid }) => oid);
  for (const { oid, unfilled } of moving) if (unfilled.length > 0) await call(client, "fill_defaults", oid, unfilled);

  advance("restoring", 0);
  const replica = await call<boolean>(client, "apply_moves", oids, moves);
  if (await call<boolean>(client, "has_deferrable_triggers", oids)) await call(client, "fire_deferred");
  advance("restoring", Infinity);

  advance("verifying", 0);
  const [broken] = replica ? await rowsOf<{ reason: string }>(client, "undo/broken-reference", oids, moves, true) : [];
  if (broken) return `a row would be left dangling: ${broken.reason}`;
  if (replica) await call(client, "set_replication_role", "origin");
  const stray = await strayChange(client, view);
  advance("verifying", Infinity);
  return stray;
}

export async function strayChange(client: pg.Client, view = PLANNED): Promise<string | undefined> {
  const table = await call<string | null>(client, "stray_change", view);
  if (table === null) return undefined;
  return `a trigger, rule or cascade changed what the undo did to ${table}; see "belay doctor"`;
}

/** Locks the rows, plans against them, and unless the plan is blocked, puts them back. */
export async function undoRows(undo: Undo, locks: RowLocks, firstLockAt?: number): Promise<UndoPlan> {
  let plan: UndoPlan | undefined;
  try {
    if (!(await locks.take(firstLockAt))) throw new Busy();
    await runGenerated(
      undo.client,
      "undo/deferrable-unique-tables",
      undo.targets.map(({ oid }) => oid),
    );
    const planned = await planUndo(undo);
    plan = planned.plan;
    const fault = plan.blocked || planned.moving.length === 0 ? undefined : await restore(undo, planned.moving);
    if (fault) throw new Rejected(fault, plan);
    return plan;
  } catch (error) {
    throw Rejected.from(error, plan);
  }
}

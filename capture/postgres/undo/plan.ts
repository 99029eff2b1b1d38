import { MOST_CONFLICTS, type Conflict, type ConflictKind, type RowChange, type UndoPlan } from "../../undo-plan.ts";
import { keyOf, rowChange, valuesOf } from "../images/layout.ts";
import { call, rowsOf, run } from "../query.ts";
import type { Choice } from "./gather.ts";
import { mergePendingRows } from "./merge-rows.ts";
import { chooseJoins, movesIn, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

const SAMPLE_ROWS = 20;

interface MoveCount {
  relation: number;
  inserted: number;
  updated: number;
  deleted: number;
}

interface ConflictRow {
  relation: number;
  kind: ConflictKind;
  reason: string;
  origin: string | null;
  agent: string | null;
  old_row: string | null;
  total: number;
}

export interface Planned {
  plan: UndoPlan;
  /** The tables that have rows to change. */
  moving: Target[];
}

interface PlanOptions {
  constraints?: boolean;
  /** Tables that cannot be read. Their rows are taken to be as the run left them. */
  hidden?: number[];
}

async function markConverted({ client }: Undo, { oid, layouts }: Target): Promise<void> {
  for (const { layout, converted } of layouts.values()) {
    for (const { name, from, to } of converted) {
      const reason = `${name} was converted from ${from} to ${to} since, perhaps to another unit`;
      await call(client, "mark_converted", oid, layout.id, name, reason);
    }
  }
}

async function planRows(undo: Undo, hidden: number[]): Promise<void> {
  const { client, request, targets } = undo;
  for (const target of targets.filter(({ keyed }) => keyed))
    await call(client, "plan_keyed", target.oid, hidden.includes(target.oid));
  await chooseJoins(undo);
  for (const target of targets.filter(({ keyed }) => !keyed)) {
    await call(client, "plan_keyless", target.oid, hidden.includes(target.oid));
    await run(
      client,
      request.onConflict === "overwrite" ? "undo/release-keyless" : "undo/hold-back-keyless",
      target.oid,
    );
  }
  await client.query("analyze belay_plan");
  for (const target of targets) {
    if (target.keyed) {
      await call(client, "follow_rekeyed", target.oid);
      await call(client, "hold_shuffled", target.oid, request.onConflict === "overwrite");
      await mergePendingRows(undo, target);
    }
    if (request.onConflict !== "overwrite") await markConverted(undo, target);
    undo.advance("comparing", target.rows);
  }
}

/** Takes out of the plan each move that would break a constraint. Returns how many there were. */
function markViolations({ client, targets }: Undo): Promise<number> {
  const oids = oidsOf(targets);
  const tables = targets.map(({ oid, keyed, unfilled }) => ({ relation: oid, keyed, unfilled }));
  return run(client, "undo/mark-violations", oids, movesIn(PLANNED), JSON.stringify(tables));
}

/** A row that changed its key is two moves, and skipping only one would lose or double it. False without conflicts. */
async function tieHalves({ client, targets }: Undo): Promise<boolean> {
  if ((await rowsOf(client, "undo/conflicts", 1)).length === 0) return false;
  for (const { oid, keyed } of targets) await call(client, "tie_halves", oid, keyed);
  await call(client, "tie_moved", oidsOf(targets));
  await client.query("analyze belay_tie");
  return true;
}

async function checkConstraints(undo: Undo): Promise<void> {
  const { client, request, targets } = undo;
  if (targets.length === 0) return;
  undo.advance("checking constraints", 0);
  let marked = await markViolations(undo);
  if (request.onConflict === "overwrite" && (await run(client, "undo/fall-back-on-images")) > 0)
    await markViolations(undo);
  // A row that stays as it is can in turn be the missing parent, or hold the unique value, of another.
  if (request.onConflict === "skip" && (await tieHalves(undo)))
    while (marked + (await run(client, "undo/hold-back-tied")) > 0) marked = await markViolations(undo);
  undo.advance("checking constraints", Infinity);
}

function toConflict(target: Target, { kind, reason, origin, agent: left, old_row }: ConflictRow): Conflict {
  const [before = null, agent = null, current = null] = [origin, left, old_row].map((text) =>
    valuesOf(target.columns, text),
  );
  return {
    kind,
    reason,
    table: target.name,
    key: keyOf(target.key, current ?? agent ?? before),
    before,
    agent,
    current,
  };
}

function withTargets<Row extends { relation: number }>({ targets }: Undo, rows: Row[]): [Target, Row][] {
  const byOid = new Map(targets.map((target) => [target.oid, target]));
  return rows.flatMap((row) => {
    const target = byOid.get(row.relation);
    return target ? [[target, row]] : [];
  });
}

/** Takes the names of two queries: one counts each table's moves, and one gives a table's first few. */
export async function describeMoves(undo: Undo, counting: string, sampling: string) {
  const counts = withTargets(undo, await rowsOf<MoveCount>(undo.client, counting));
  const moveCount = counts.reduce((sum, [, { inserted, updated, deleted }]) => sum + inserted + updated + deleted, 0);
  const share = Math.ceil(SAMPLE_ROWS / (moveCount > SAMPLE_ROWS ? counts.length : 1));
  const sample: RowChange[] = [];
  for (const [target] of counts.slice(0, SAMPLE_ROWS)) {
    const moves = await rowsOf<{ old_row: string | null; new_row: string | null }>(
      undo.client,
      sampling,
      target.oid,
      share,
    );
    sample.push(...moves.map((move) => rowChange(target, move)));
  }
  return {
    tables: counts.map(([{ name }, { inserted, updated, deleted }]) => ({ table: name, inserted, updated, deleted })),
    sample,
    moving: counts.map(([target]) => target),
  };
}

/** The second half of planning: the images against the live rows. */
export async function planUndo(undo: Undo, { constraints = true, hidden = [] }: PlanOptions = {}): Promise<Planned> {
  const { client, request, obstacles } = undo;
  await planRows(undo, hidden);
  if (constraints) await checkConstraints(undo);

  const { tables, sample, moving } = await describeMoves(undo, "undo/count-moves", "undo/sample-moves");
  // Here, so that a dry run and the monitor learn of it too.
  if (constraints) await call(client, "require_privileges", oidsOf(moving));
  const conflicts = await rowsOf<ConflictRow>(client, "undo/conflicts", MOST_CONFLICTS);
  const conflictCount = obstacles.length + (conflicts[0]?.total ?? 0);
  const plan: UndoPlan = {
    actions: undo.actions,
    tables,
    sample,
    schema: [],
    notes: [],
    conflicts: [...obstacles, ...withTargets(undo, conflicts).map(([target, row]) => toConflict(target, row))].slice(
      0,
      MOST_CONFLICTS,
    ),
    conflictCount,
    blocked: conflictCount > 0 && request.onConflict !== "skip",
  };
  return { plan, moving };
}

/** A plan that changes no rows. */
export const planOf = ({ actions, obstacles, request }: Choice): UndoPlan => ({
  actions,
  tables: [],
  sample: [],
  schema: [],
  notes: [],
  conflicts: obstacles,
  conflictCount: obstacles.length,
  blocked: obstacles.length > 0 && request.onConflict !== "skip",
});

export function joinPlans(first: UndoPlan, second: UndoPlan): UndoPlan {
  const tables = new Map(first.tables.map((counts) => [counts.table, counts]));
  for (const { table, inserted, updated, deleted } of second.tables) {
    const sum = tables.get(table) ?? { inserted: 0, updated: 0, deleted: 0 };
    tables.set(table, {
      table,
      inserted: sum.inserted + inserted,
      updated: sum.updated + updated,
      deleted: sum.deleted + deleted,
    });
  }
  return {
    actions: first.actions,
    tables: [...tables.values()],
    sample: [...first.sample, ...second.sample].slice(0, SAMPLE_ROWS),
    schema: [...first.schema, ...second.schema],
    notes: [...new Set([...first.notes, ...second.notes])],
    conflicts: [...first.conflicts, ...second.conflicts].slice(0, MOST_CONFLICTS),
    conflictCount: first.conflictCount + second.conflictCount,
    blocked: first.blocked || second.blocked,
  };
}

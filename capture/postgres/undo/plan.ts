import { joinReverts } from "../../join-plans.ts";
import { conflictId, MOST_CONFLICTS } from "../../undo-plan.ts";
import type { Conflict, ConflictKind, Resolution, RowChange, UndoPlan } from "../../undo-plan.ts";
import { type Image, keyOf, rowChange, valuesOf } from "../images/layout.ts";
import type { Row } from "../images/row-text.ts";
import { batchesOf, call, rowsOf } from "../query.ts";
import { type PlanOptions, planRows, type RowChoices } from "./plan-rows.ts";
import { type Choice, oidsOf, type Target, type Undo } from "./workspace.ts";

const SAMPLE_ROWS = 20;
const RESTORABLE = new Set<ConflictKind>([
  "cell-rewritten",
  "row-edited",
  "row-gone",
  "key-taken",
  "check-fails",
  "column-converted",
]);

interface MoveCount {
  relation: number;
  inserted: number;
  updated: number;
  deleted: number;
}

interface ConflictRow {
  id: string;
  subtractable: boolean | null;
  relation: number;
  kind: ConflictKind;
  reason: string;
  origin: string | null;
  agent: string | null;
  old_row: string | null;
  originOmits: Row | null;
  agentOmits: Row | null;
  total: number;
}

export interface Planned {
  plan: UndoPlan;
  /** The tables that have rows to change. */
  moving: Target[];
  /** The tables with a check that only the writes themselves can judge. */
  unjudged: number[];
}

/** A log's row stays, and so keeps the row that it refers to. */
function withLogAdvice({ targets, unselected, rules }: Undo, reason: string): string {
  const isLog = [...targets, ...unselected].some(({ oid, name }) => rules[oid]?.log && reason.includes(` ${name} `));
  return isLog ? `${reason}, and that table is a log, whose rows only --exact removes` : reason;
}

function toConflict(undo: Undo, target: Target, row: ConflictRow): Conflict {
  const { kind, reason, origin, agent: left, old_row, subtractable } = row;
  const choices: Resolution[] = subtractable ? ["keep", "restore", "subtract"] : ["keep", "restore"];
  const before = valuesOf(target.columns, origin, row.originOmits);
  const agent = valuesOf(target.columns, left, row.agentOmits);
  const current = valuesOf(target.columns, old_row);
  return {
    kind,
    reason: kind === "child-gained" ? withLogAdvice(undo, reason) : reason,
    table: target.name,
    key: keyOf(target.key, current ?? agent ?? before),
    before,
    agent,
    current,
    ...(RESTORABLE.has(kind) && { choices }),
  };
}

function withTargets<Found extends { relation: number }>({ targets }: Undo, rows: Found[]): [Target, Found][] {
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
    const moves = await rowsOf<Image>(undo.client, sampling, target.oid, share);
    sample.push(...moves.map((move) => rowChange(target, move)));
  }
  return {
    tables: counts.map(([{ name }, { inserted, updated, deleted }]) => ({ table: name, inserted, updated, deleted })),
    sample,
    moving: counts.map(([target]) => target),
  };
}

/** Adds to `choices` for the plan's conflicts that have a resolution, and to `used`. False if there were no new ones. */
async function findResolved(undo: Undo, choices: RowChoices, used: Set<string>): Promise<boolean> {
  const found: string[] = [];
  for await (const rows of batchesOf<ConflictRow>(undo.client, "undo/conflicts", null)) {
    for (const [target, row] of withTargets(undo, rows)) {
      const id = conflictId(toConflict(undo, target, row));
      const choice = undo.request.resolutions?.get(id);
      if (!choice || used.has(id)) continue;
      found.push(id);
      choices.set(row.id, choice === "keep" && row.kind !== "cell-rewritten" ? "keep-row" : choice);
    }
  }
  for (const id of found) used.add(id);
  return found.length > 0;
}

/** Plans again for as long as that turns up conflicts that have a resolution. Returns the ids of those. */
async function planWithResolutions(undo: Undo, options: PlanOptions): Promise<string[]> {
  const { client, request } = undo;
  const choices: RowChoices = new Map();
  const used = new Set<string>();
  // Overwriting leaves no conflict for a resolution to be found by, so it comes last.
  const ways =
    request.resolutions?.size && request.onConflict === "overwrite"
      ? (["abort", "overwrite"] as const)
      : [request.onConflict];
  await client.query("savepoint unplanned");
  for (const onConflict of ways) {
    do {
      await client.query("rollback to unplanned");
      await planRows({ ...undo, request: { ...request, onConflict } }, choices, options);
    } while (request.resolutions?.size && (await findResolved(undo, choices, used)));
  }
  await client.query("release unplanned");
  return [...used];
}

/**
 * A check that reads rows which the undo puts back may fail now and hold by then, so it is left to Postgres. Whoever
 * skips or decides conflicts needs each row's verdict, and can undo the rest afterwards.
 */
async function unjudgedChecks({ client, request, targets }: Undo): Promise<NonNullable<PlanOptions["lifted"]>> {
  if (request.onConflict === "skip" || request.resolutions?.size) return [];
  return rowsOf(client, "undo/unjudged-checks", oidsOf(targets));
}

/** The second half of planning: the images against the live rows. */
export async function planUndo(undo: Undo, options: PlanOptions = {}): Promise<Planned> {
  const { client, request } = undo;
  const unjudged = options.constraints === false ? [] : await unjudgedChecks(undo);
  const resolved = await planWithResolutions(undo, { ...options, lifted: [...(options.lifted ?? []), ...unjudged] });

  const { tables, sample, moving } = await describeMoves(undo, "undo/count-moves", "undo/sample-moves");
  // Here, so that a dry run and the monitor learn of it too.
  if (options.constraints !== false) await call(client, "require_privileges", oidsOf(moving));
  const rows = await rowsOf<ConflictRow>(client, "undo/conflicts", MOST_CONFLICTS);
  const conflictCount = rows[0]?.total ?? 0;
  const plan = joinPlans(planOf(undo), {
    ...planOf({ ...undo, obstacles: [] }),
    tables,
    sample,
    notes: [...undo.notes],
    resolved,
    conflicts: withTargets(undo, rows).map(([target, row]) => toConflict(undo, target, row)),
    conflictCount,
    blocked: conflictCount > 0 && request.onConflict !== "skip",
  });
  return { plan, moving, unjudged: unjudged.map(({ relation }) => relation) };
}

/** A plan that changes no rows. An obstacle that a person keeps leaves its part to a later undo. */
export function planOf({ actions, obstacles, request }: Choice): UndoPlan {
  const isKept = (conflict: Conflict) => request.resolutions?.get(conflictId(conflict)) === "keep";
  const conflicts = obstacles.filter((conflict) => !isKept(conflict));
  return {
    actions,
    tables: [],
    sample: [],
    schema: [],
    notes: [],
    resolved: obstacles.filter(isKept).map(conflictId),
    conflicts,
    conflictCount: conflicts.length,
    blocked: conflicts.length > 0 && request.onConflict !== "skip",
  };
}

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
    revert: joinReverts([first, second]),
    resolved: [...(first.resolved ?? []), ...(second.resolved ?? [])],
    conflicts: [...first.conflicts, ...second.conflicts].slice(0, MOST_CONFLICTS),
    conflictCount: first.conflictCount + second.conflictCount,
    blocked: first.blocked || second.blocked,
  };
}

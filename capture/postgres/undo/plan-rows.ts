// One pass of planning: a move for each row, or the reason why it stays.
import pg from "pg";
import { UsageError } from "../../../base/errors.ts";
import type { Resolution } from "../../undo-plan.ts";
import { attempt, call, rowsOf, run } from "../query.ts";
import { takesDeltas } from "./delta.ts";
import { mergePendingRows } from "./merge-rows.ts";
import { selectedColumns } from "./rules.ts";
import { chooseJoins, movesIn, oidsOf, PLANNED, type Target, type Undo } from "./workspace.ts";

const SYNTAX_ERROR = "42601";

/** By a row's id in the plan. `keep` keeps the cells in conflict, and `keep-row` all of the row. */
export type RowChoices = Map<string, Resolution | "keep-row">;

export interface PlanOptions {
  constraints?: boolean;
  /** Tables that cannot be read. Their rows are taken to be as the run left them. */
  hidden?: number[];
  /** Violations that do not count, since the undo drops their constraints first. */
  lifted?: { relation: number; reason: string }[];
}

/** A row that changed its key or its partition is two moves, and making only one would lose or double it. */
async function tieHalves({ client, targets }: Undo): Promise<void> {
  for (const { oid, keyed } of targets) await call(client, "tie_halves", oid, keyed);
  await call(client, "tie_moved", oidsOf(targets));
  await client.query("analyze belay_tie");
}

function columnsLeftOut(undo: Undo, target: Target) {
  const selected = selectedColumns(undo, target);
  if (!selected) return [];
  const places = target.columns.flatMap(({ name }, index) => (selected.includes(name) ? [] : index));
  return [...target.layouts].map(([layout, translation]) => ({
    relation: target.oid,
    layout,
    left_out: places.flatMap((index) => translation.formerName(index) ?? []),
  }));
}

export async function selectRows({ client, request, targets }: Undo, condition: string): Promise<void> {
  const [table = ""] = request.selection?.tables ?? [];
  const name = table.split(".").at(-1) ?? "";
  const alias = /^"(.*)"$/.exec(name)?.[1] ?? name.toLowerCase();
  // PL/pgSQL would run a second statement that follows the condition. A query with a parameter is refused for that.
  const parsed = await attempt(client, () =>
    client.query(`select $1::integer where false and (\n${condition}\n)`, [0]),
  );
  const outcome =
    parsed instanceof pg.DatabaseError && parsed.code === SYNTAX_ERROR
      ? parsed
      : await attempt(client, () => call(client, "select_rows", oidsOf(targets), alias, condition));
  if (outcome instanceof pg.DatabaseError && /^(42|22|0A|25006)/.test(outcome.code ?? ""))
    throw new UsageError(`--where must be a condition on one row of ${table}: ${outcome.message}`);
  if (outcome instanceof pg.DatabaseError) throw outcome;

  const text = condition.toLowerCase();
  for (const { oid, columns } of targets.filter(({ lacksValues }) => lacksValues)) {
    const named = columns.flatMap((column, index) => (text.includes(column.name.toLowerCase()) ? index + 1 : []));
    await run(client, "undo/hold-back-unjudged", oid, named);
  }
}

async function markConverted({ client, notes }: Undo, { oid, name, layouts }: Target): Promise<void> {
  for (const { layout, converted } of layouts.values()) {
    for (const { column, change } of converted) {
      const reason = `${change}, so its values may have another unit or meaning`;
      if (await call<boolean>(client, "mark_converted", oid, layout.id, column.name, takesDeltas(column), reason))
        notes.add(
          `in ${name}, ${change}. The values that the run left there are unchanged, so that is taken for a plain cast`,
        );
    }
  }
}

async function compareTable(undo: Undo, target: Target): Promise<void> {
  const { client } = undo;
  const columns = selectedColumns(undo, target);
  if (columns && (columns.length === 0 || !target.keyed)) {
    await run(client, "undo/unselect-table", target.oid);
  } else if (target.keyed) {
    if (columns || undo.isRemainder) await run(client, "undo/merge-by-column", target.oid, columns !== undefined);
    await call(client, "hold_shuffled", target.oid);
    await mergePendingRows(undo, target);
  } else {
    await run(client, "undo/release-keyless", target.oid);
    await run(client, "undo/hold-back-keyless", target.oid);
  }
  await markConverted(undo, target);
  undo.advance("comparing", target.rows);
}

/** Takes out of the plan each move that would break a constraint. Returns how many there were. */
function markViolations({ client, targets }: Undo, lifted: PlanOptions["lifted"] = []): Promise<number> {
  const tables = targets.map(({ oid, keyed, unfilled }) => ({ relation: oid, keyed, unfilled }));
  return run(
    client,
    "undo/mark-violations",
    oidsOf(targets),
    movesIn(PLANNED),
    JSON.stringify(tables),
    JSON.stringify(lifted),
  );
}

/** The same for each move that needs a value which no image has. */
async function markUnsaved({ client, targets }: Undo): Promise<number> {
  let marked = 0;
  for (const { oid, keyed, lacksValues } of targets)
    if (lacksValues) marked += await run(client, "undo/hold-back-unsaved", oid, keyed);
  return marked;
}

export async function planRows(undo: Undo, choices: RowChoices, options: PlanOptions): Promise<void> {
  const { client, request, targets, rules } = undo;
  const { constraints = true, hidden = [] } = options;
  if (targets.length === 0) return;
  const keyed = targets.filter((target) => target.keyed);
  for (const { oid } of keyed)
    await call(client, "plan_keyed", oid, hidden.includes(oid), JSON.stringify(rules[oid] ?? {}));
  await chooseJoins(undo);
  for (const { oid } of targets.filter((target) => !target.keyed))
    await call(client, "plan_keyless", oid, hidden.includes(oid));
  await client.query("analyze belay_plan");
  for (const { oid } of keyed) await call(client, "follow_rekeyed", oid);

  let ties: Promise<void> | undefined;
  const tie = () => (ties ??= tieHalves(undo));
  const overwrites = request.onConflict === "overwrite";
  const isChosen = overwrites || choices.size > 0;
  if (isChosen)
    await run(client, "undo/set-choices", overwrites ? "restore" : null, [...choices.keys()], [...choices.values()]);
  if (request.selection?.where !== undefined) {
    await tie();
    await selectRows(undo, request.selection.where);
  }
  if ([...choices.values()].includes("keep-row")) {
    await tie();
    await run(client, "undo/keep-rows");
  }
  for (const target of targets) await compareTable(undo, target);

  undo.advance("checking constraints", 0);
  const check = async () => (await markUnsaved(undo)) + (constraints ? await markViolations(undo, options.lifted) : 0);
  let marked = await check();
  if (isChosen && (await run(client, "undo/fall-back-on-images")) > 0) marked = await check();
  if (request.onConflict === "skip" && (await rowsOf(client, "undo/conflicts", 1)).length > 0) {
    await tie();
    await run(client, "undo/tie-amounts", JSON.stringify(targets.flatMap((target) => columnsLeftOut(undo, target))));
    await client.query("analyze belay_tie");
    // A row that stays as it is can in turn be the missing parent, or hold the unique value, of another.
    while (marked + (await run(client, "undo/hold-back-tied")) > 0) marked = await check();
  }
  undo.advance("checking constraints", Infinity);
}

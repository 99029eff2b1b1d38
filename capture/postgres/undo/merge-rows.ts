import pg from "pg";
import type { Resolution } from "../../undo-plan.ts";
import { attempt, batchesOf, call, isAboutData, run } from "../query.ts";
import { formatImage, parseImage, type Row } from "../images/row-text.ts";
import { Assignments } from "./assignments.ts";
import { isFiniteValue, shiftDecimal, takesDeltas } from "./delta.ts";
import { type Merged, type MergeRules, type RowEdit, RowMerge } from "./merge.ts";
import { selectedColumns } from "./rules.ts";
import type { Target, Undo } from "./workspace.ts";

interface PendingStep {
  id: string;
  choice: Resolution | null;
  current: string | null;
  ord: string;
  at: number;
  before: string | null;
  after: string | null;
  layout: string;
  deltas: string[] | null;
  /** The origins of the columns that an earlier undo has taken back. */
  doneColumns: string[] | null;
}

type Result = Merged & { id: string };

/** The columns that the undo compares and restores, and those that a selection leaves to a later one. */
function columnsOf(undo: Undo, target: Target): Record<"selected" | "unselected", MergeRules["columns"]> {
  const stamps = undo.rules[target.oid]?.stamps ?? {};
  const wanted = selectedColumns(undo, target);
  const all = target.columns.flatMap(({ name, generated }, index) =>
    generated || Object.hasOwn(stamps, name) ? [] : [{ index, name, optional: target.unfilled.includes(name) }],
  );
  const selected = all.filter(({ name }) => wanted?.includes(name) ?? true);
  return { selected, unselected: all.filter((column) => !selected.includes(column)) };
}

function amountRules({ client }: Undo, target: Target): Pick<MergeRules, "isAmount" | "shift"> {
  const converted = [...target.layouts.values()].flatMap((translation) =>
    translation.converted.map(({ column }) => column.name),
  );
  const amounts = target.columns.map((column) => takesDeltas(column) && !converted.includes(column.name));
  return {
    isAmount: (index) => amounts[index] ?? false,
    async shift(index, ...terms) {
      if (!terms.slice(1).every(isFiniteValue)) return null;
      const type = target.columns[index]?.baseType ?? "";
      return shiftDecimal(type, ...terms) ?? call<string | null>(client, "shift_back", type, ...terms);
    },
  };
}

/** A declaration that Postgres leaves out when it prints an xml value, or the line break that it skips in its place. */
const UNPRINTED_XML = /^(<\?xml\s+version=["']1\.0["'](\s+encoding=["'][^"']*["'])?\s*\?>)?\n?/;

/** An image that has xml as printed is compared with the live value as that would print. */
function withLiveXml(target: Target, { layout }: PendingStep, image: Row | null, live: Row | null): Row | null {
  const translation = target.layouts.get(layout);
  if (!image || !live || !translation || !target.columns.some(({ xml }) => xml)) return image;
  return image.map((value, index) => {
    const isPrinted = target.columns[index]?.xml && !translation.layout.columns[translation.map[index] ?? -1]?.xml;
    return isPrinted && live[index]?.replace(UNPRINTED_XML, "") === value ? (live[index] ?? null) : value;
  });
}

function editOf(target: Target, step: PendingStep, live: Row | null): RowEdit {
  const { layout, deltas, doneColumns, at } = step;
  const [before = null, after = null] = [step.before, step.after].map((text) =>
    withLiveXml(target, step, parseImage(text), live),
  );
  const isDone = (index: number) => doneColumns?.includes(target.columns[index]?.origin ?? "");
  const wasDelta = (index: number) => deltas?.includes(target.layouts.get(layout)?.formerName(index) ?? "");
  return {
    before:
      before && after && doneColumns
        ? before.map((was, index) => (isDone(index) ? (after[index] ?? null) : was))
        : before,
    after,
    deltas: new Set([...target.columns.keys()].filter(wasDelta)),
    at,
  };
}

const changes = ({ before, after }: RowEdit, columns: MergeRules["columns"]): boolean =>
  columns.some(({ index }) => before?.[index] !== after?.[index]);

/** A merged value may overflow its type or break its domain. Halving finds the rows that do. */
async function save(client: pg.Client, target: Target, results: Result[]): Promise<void> {
  const [first] = results;
  if (!first) return;
  const failure = await attempt(client, () =>
    run(
      client,
      "undo/save-merged",
      target.oid,
      results.map(({ id }) => id),
      results.map((result) => ("row" in result ? formatImage(result.row) : null)),
      results.map((result) => ("conflict" in result ? result.conflict : null)),
      results.map((result) => ("conflict" in result ? result.reason : null)),
      results.map((result) => "conflict" in result && result.subtractable),
    ),
  );
  if (!(failure instanceof pg.DatabaseError)) return;
  if (!isAboutData(failure) || (results.length === 1 && "conflict" in first)) throw failure;
  if (results.length === 1)
    return save(client, target, [{ id: first.id, conflict: "check-fails", reason: failure.message }]);
  const half = results.length >> 1;
  await save(client, target, results.slice(0, half));
  await save(client, target, results.slice(half));
}

/** Merges the rows of one table that others have changed too. Only those pass through this process. */
export async function mergePendingRows(undo: Undo, target: Target): Promise<void> {
  const { client } = undo;
  const { selected, unselected } = columnsOf(undo, target);
  const amounts = amountRules(undo, target);
  const assignments = new Assignments(undo, target);
  const kept = new Set<string>();
  undo.keptColumns.set(target.oid, kept);
  const onKept = (column: string) => void kept.add(column);
  function begin({ id, choice, current }: PendingStep) {
    const live = parseImage(current);
    const wasAssigned = (column: number, since: number) => assignments.wasAssigned(live ?? [], column, since);
    return {
      id,
      live,
      merge: new RowMerge(live, { columns: selected, wasAssigned, choice: choice ?? undefined, onKept, ...amounts }),
    };
  }
  let open: ReturnType<typeof begin> | undefined;
  const finishOpen = async (): Promise<Result[]> => (open ? [{ id: open.id, ...(await open.merge.finish()) }] : []);

  for await (const steps of batchesOf<PendingStep>(client, "undo/pending-steps", target.oid)) {
    const results: Result[] = [];
    const unfinished: { id: string; ord: string; partly: boolean }[] = [];
    for (const step of steps) {
      if (open?.id !== step.id) {
        results.push(...(await finishOpen()));
        open = begin(step);
      }
      const edit = editOf(target, step, open.live);
      await open.merge.takeBack(edit);
      if (changes(edit, unselected)) unfinished.push({ id: step.id, ord: step.ord, partly: changes(edit, selected) });
    }
    await save(client, target, results);
    if (unfinished.length > 0) await run(client, "undo/save-unfinished", JSON.stringify(unfinished));
    undo.advance("comparing", steps.length);
  }
  await save(client, target, await finishOpen());
}

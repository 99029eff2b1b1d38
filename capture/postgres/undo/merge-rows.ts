import pg from "pg";
import { attempt, batchesOf, call, isAboutData, run } from "../query.ts";
import { formatImage, parseImage, type Row } from "../images/row-text.ts";
import { isFiniteValue, shiftDecimal, takesDeltas } from "./delta.ts";
import { type Merged, type MergeRules, RowMerge } from "./merge.ts";
import type { Target, Undo } from "./workspace.ts";

interface PendingStep {
  id: string;
  current: string | null;
  before: string | null;
  after: string | null;
  layout: string;
  deltas: string[] | null;
}

type Result = Merged & { id: string };

function rulesFor({ client, request }: Undo, target: Target): MergeRules {
  return {
    columns: target.columns.flatMap(({ name, generated }, index) =>
      generated ? [] : [{ index, name, optional: target.unfilled.includes(name) }],
    ),
    overwrite: request.onConflict === "overwrite",
    async shift(index, ...terms) {
      if (!terms.slice(1).every(isFiniteValue)) return null;
      const type = target.columns[index]?.baseType ?? "";
      return shiftDecimal(type, ...terms) ?? call<string | null>(client, "shift_back", type, ...terms);
    },
  };
}

/** Deltas are recorded under the names that the columns had at the time. */
function deltaColumns(target: Target, { layout: id, deltas }: PendingStep): Set<number> {
  const placed = target.layouts.get(id);
  const wasDelta = (index: number): boolean =>
    deltas?.includes(placed?.layout.columns[placed.map[index] ?? -1]?.name ?? "") ?? false;
  const converted = new Set(placed?.converted.map(({ name }) => name));
  return new Set(
    target.columns.flatMap((column, index) =>
      takesDeltas(column) && wasDelta(index) && !converted.has(column.name) ? [index] : [],
    ),
  );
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
  const rules = rulesFor(undo, target);
  let open: { id: string; live: Row | null; merge: RowMerge } | undefined;
  const finishOpen = async (): Promise<Result[]> => (open ? [{ id: open.id, ...(await open.merge.finish()) }] : []);

  for await (const steps of batchesOf<PendingStep>(undo.client, "undo/pending-steps", target.oid)) {
    const results: Result[] = [];
    for (const step of steps) {
      if (open?.id !== step.id) {
        results.push(...(await finishOpen()));
        const live = parseImage(step.current);
        open = { id: step.id, live, merge: new RowMerge(live, rules) };
      }
      await open.merge.takeBack({
        before: withLiveXml(target, step, parseImage(step.before), open.live),
        after: withLiveXml(target, step, parseImage(step.after), open.live),
        deltas: deltaColumns(target, step),
      });
    }
    await save(undo.client, target, results);
    undo.advance("comparing", steps.length);
  }
  await save(undo.client, target, await finishOpen());
}

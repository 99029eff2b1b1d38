import { sql } from "kysely";
import { ceiling, type Rating } from "../../oracle/assess.ts";
import { HAPPENED, IN_EFFECT, type MonitorState, SEVERITY } from "../actions/records.ts";
import type { Store } from "../storage/tables.ts";

/** How far a run can be undone. Its undo takes back its descendants too, so each part covers them. */
export interface UndoState {
  /** As things are now. */
  ceiling: Rating;
  /** As its actions were rated when they committed. */
  baseline: Rating;
  state: MonitorState;
}

const BEST_SCORES: Record<MonitorState, number> = { stable: 100, degraded: 60, lost: 0 };

export const UNTOUCHED: UndoState = { ceiling: ceiling(null), baseline: ceiling(null), state: "stable" };

/** A column for a query on `run`. An action counts whole until all of it is undone, as it does for the rules. */
export const committedRows = sql<number>`cast(run.committed_rows + (
  select coalesce(sum(row_count), 0) from action where action.run = run.id and status = 'partly-undone'
) as bigint)`.as("committedRows");

/** The run, and then its ancestors. */
export function* upFrom<Run extends { parent: string | null }>(runs: ReadonlyMap<string, Run>, id: string) {
  for (let run = runs.get(id); run; run = run.parent === null ? undefined : runs.get(run.parent)) yield run;
}

/** Of these runs, or of all. It reads a few index entries for each run, and never all of its actions. */
export async function undoStatesOf(store: Store, ids?: string[]): Promise<Map<string, UndoState>> {
  if (ids?.length === 0) return new Map();
  const own = store.selectFrom("action").where("action.run", "=", sql.ref<string>("run.id"));
  const lowestScores = HAPPENED.map((status) =>
    own.where("status", "=", status).select(({ fn }) => fn.min("score").as("score")),
  );
  const lowest = sql<number | null>`(select min(score) from (${sql.join(
    lowestScores.map((score) => sql`select ${score} as score`),
    sql` union all `,
  )}) as scores)`;
  // Spelled out, as the partial index has it.
  const erased = own.where(sql<boolean>`images in ('expired', 'forgotten')`).where("status", "in", IN_EFFECT);
  const rows = await store
    .withRecursive("member(id)", (query) =>
      query
        .selectFrom("run")
        .select("id")
        .$if(ids !== undefined, (all) => all.where("id", "in", ids ?? []))
        .union(query.selectFrom("run").innerJoin("member", "member.id", "run.parent").select("run.id")),
    )
    .selectFrom("run")
    .where("run.id", "in", (query) => query.selectFrom("member").select("member.id"))
    .select(["run.id", "parent", "monitorState", lowest.as("score"), erased.select("status").limit(1).as("erased")])
    .execute();

  const runs = new Map(rows.map(({ id, parent }) => [id, { parent, undoState: { ...UNTOUCHED } }]));
  for (const row of rows) {
    const state = row.erased ? "lost" : (row.monitorState ?? "stable");
    for (const { undoState } of upFrom(runs, row.id)) {
      undoState.baseline = ceiling(Math.min(undoState.baseline.score, row.score ?? Infinity));
      if (SEVERITY[state] > SEVERITY[undoState.state]) undoState.state = state;
      undoState.ceiling = ceiling(Math.min(undoState.baseline.score, BEST_SCORES[undoState.state]));
    }
  }
  return new Map([...runs].map(([id, { undoState }]) => [id, undoState]));
}

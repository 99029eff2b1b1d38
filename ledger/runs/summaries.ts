import type { ActionStatus, Run } from "../actions/records.ts";
import { committedRows, type UndoState, undoStatesOf, UNTOUCHED } from "./undo-states.ts";
import type { Store } from "../storage/tables.ts";

/** Holds no verifier, so it is safe to print. */
export interface RunSummary extends Omit<Run, "verifier">, UndoState {
  counts: Record<ActionStatus, number>;
  committedRows: number;
}

async function summarise(store: Store, only?: string): Promise<RunSummary[]> {
  let runs = store
    .selectFrom("run")
    .select(["id", "name", "parent", "createdAt", "stoppedAt", "revokedAt", committedRows]);
  let tallies = store
    .selectFrom("action")
    .select(({ fn }) => ["run", "status", fn.countAll<number>().as("count")])
    .groupBy(["run", "status"]);
  if (only !== undefined) {
    runs = runs.where("id", "=", only);
    tallies = tallies.where("run", "=", only);
  }

  const summaries = new Map<string, RunSummary>();
  const listed = await runs.orderBy("createdAt").execute();
  const undoStates = await undoStatesOf(store, only === undefined ? undefined : [only]);
  for (const run of listed) {
    const counts = {
      committed: 0,
      undone: 0,
      "partly-undone": 0,
      held: 0,
      blocked: 0,
      pending: 0,
      unknown: 0,
      failed: 0,
    };
    summaries.set(run.id, { ...run, counts, ...(undoStates.get(run.id) ?? UNTOUCHED) });
  }
  for (const { run, status, count } of await tallies.execute()) {
    const summary = summaries.get(run);
    if (summary) summary.counts[status] = count;
  }
  return [...summaries.values()];
}

export function runSummaries(store: Store) {
  return {
    /** Oldest first. */
    runs: (): Promise<RunSummary[]> => summarise(store),
    runSummary: async (id: string): Promise<RunSummary | undefined> => (await summarise(store, id))[0],
  };
}

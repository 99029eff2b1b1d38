import { type SelectQueryBuilder, sql } from "kysely";
import { MOST_COUNTED } from "../../base/text.ts";
import { type Window, windowOf } from "../actions/latest-actions.ts";
import { type Action, type ActionStatus, HAPPENED, IN_EFFECT, type RunIdentity } from "../actions/records.ts";
import { committedRows, type UndoState, undoStatesOf, UNTOUCHED } from "./undo-states.ts";
import { now, type Store, type Tables } from "../storage/tables.ts";

const MOST_DESCENDANTS = 200;

export interface RunOverview extends RunIdentity, UndoState {
  revokedAt: string | null;
  committedRows: number;
  /** Each at most `MOST_COUNTED`. */
  counts: Record<"committed" | "partly-undone" | "undone" | "held" | "blocked", number>;
}

/** What a screen reads every second. None of it reads all of a run's actions. Lists give the newest first. */
export function consoleQueries(store: Store) {
  const having = (status: ActionStatus) =>
    store.selectFrom("action").where("action.run", "=", sql.ref<string>("run.id")).where("status", "=", status);
  const counting = (rows: SelectQueryBuilder<Tables, keyof Tables, object>) =>
    store
      .selectFrom(rows.select(sql.lit(1).as("one")).limit(MOST_COUNTED).as("some"))
      .select(({ fn }) => fn.countAll<number>().as("count"));
  const count = (status: ActionStatus) => counting(having(status)).$asScalar().as(status);

  const newestRuns = store.selectFrom("run").orderBy("createdAt", "desc").orderBy("id", "desc");
  const openApprovals = store.selectFrom("approval").where("status", "=", "pending").where("preview", "is not", null);

  async function describe(chosen: typeof newestRuns): Promise<RunOverview[]> {
    const rows = await newestRuns
      .where("id", "in", chosen.select("id"))
      .select(["id", "name", "parent", "createdAt", "revokedAt", committedRows])
      .select([
        count("committed"),
        counting(having("partly-undone")).$asScalar().as("partly"),
        count("undone"),
        count("held"),
        count("blocked"),
      ])
      .execute();
    const undoStates = await undoStatesOf(
      store,
      rows.map(({ id }) => id),
    );
    return rows.map(({ committed, partly, undone, held, blocked, ...run }) => ({
      ...run,
      counts: { committed, "partly-undone": partly, undone, held, blocked },
      ...(undoStates.get(run.id) ?? UNTOUCHED),
    }));
  }

  return {
    run: async (id: string): Promise<RunOverview | undefined> => (await describe(newestRuns.where("id", "=", id)))[0],

    /** The runs that no known run started. */
    roots: ({ limit, before }: Window): Promise<RunOverview[]> => {
      const roots = newestRuns.where((where) =>
        where.or([where("parent", "is", null), where("parent", "not in", store.selectFrom("run").select("id"))]),
      );
      const edge = (id: string) => store.selectFrom("run").select(["createdAt", "id"]).where("id", "=", id);
      const older = before === undefined ? roots : roots.where(sql<boolean>`(created_at, id) < ${edge(before)}`);
      return describe(older.limit(limit));
    },

    /** The nearest generations, and of those the newest. */
    async descendants(ids: string[]): Promise<{ runs: RunOverview[]; complete: boolean }> {
      const runs: RunOverview[] = [];
      for (let parents = ids; parents.length > 0 && runs.length <= MOST_DESCENDANTS;) {
        const limit = MOST_DESCENDANTS + 1 - runs.length;
        const children = await describe(newestRuns.where("parent", "in", parents).limit(limit));
        runs.push(...children);
        parents = children.map(({ id }) => id);
      }
      return { runs: runs.slice(0, MOST_DESCENDANTS), complete: runs.length <= MOST_DESCENDANTS };
    },

    /** What of these runs' changes still stands: rows in the database, and by resource the targets outside it. */
    async standingChanges(runs: string[], resources: string[]) {
      // Spelled out, as the partial index has it.
      const outside = store
        .selectFrom("action")
        .where("run", "in", runs)
        .where(sql<boolean>`resource <> 'postgres'`);
      const ofRuns = await store.selectFrom("run").select(committedRows).where("id", "in", runs).execute();
      // Rules count an object as a row.
      const { notRows } = await outside
        .where("status", "in", ["committed", "partly-undone"])
        .where("resource", "in", resources)
        .select(sql<number>`cast(coalesce(sum(row_count), 0) as bigint)`.as("notRows"))
        .executeTakeFirstOrThrow();
      const standing = outside
        .innerJoin("journalChange", "journalChange.action", "action.id")
        .where("status", "in", IN_EFFECT)
        .where("progress", "!=", "reverted");
      const targets = new Map<string, number>();
      for (const resource of resources) {
        const ofKind = standing.where("resource", "=", resource);
        targets.set(resource, (await counting(ofKind).executeTakeFirstOrThrow()).count);
      }
      return { rows: ofRuns.reduce((sum, run) => sum + run.committedRows, -notRows), targets };
    },

    actions: (window: Window): Promise<Action[]> => windowOf(store, store.selectFrom("action"), window),

    /** What happened and is not in the automatic band. Naming the runs lets the tally's index find them. */
    doubtfulActions: (window: Window): Promise<Action[]> => {
      const doubtful = store
        .selectFrom("action")
        .select("position")
        .where("run", "in", store.selectFrom("run").select("id"))
        .where("status", "in", HAPPENED)
        .where("score", "<", 90);
      return windowOf(store, store.selectFrom("action").where("position", "in", doubtful), window);
    },

    /** The ids of those that can still be signed or spent. */
    openApprovals: ({ limit, before }: Window): Promise<{ id: string }[]> => {
      const edge = (id: string) => store.selectFrom("approval").select(["requestedAt", "id"]).where("id", "=", id);
      const older =
        before === undefined ? openApprovals : openApprovals.where(sql<boolean>`(requested_at, id) < ${edge(before)}`);
      return older.select("id").orderBy("requestedAt", "desc").orderBy("id", "desc").limit(limit).execute();
    },

    async totals() {
      const runs = store.selectFrom("run");
      const total = (rows: Parameters<typeof counting>[0]) => counting(rows).$asScalar();
      return store
        .selectNoFrom([
          total(runs).as("runs"),
          total(runs.where("monitorState", "in", ["degraded", "lost"])).as("troubled"),
          total(openApprovals).as("approvals"),
          total(store.selectFrom("machineOperation").where("closedAt", "is", null)).as("doubts"),
          total(store.selectFrom("manifest").where("status", "=", "outstanding")).as("outstanding"),
        ])
        .executeTakeFirstOrThrow();
    },

    countdowns: () => store.selectFrom("countdown").selectAll().where("endsAt", ">", now()).execute(),
  };
}

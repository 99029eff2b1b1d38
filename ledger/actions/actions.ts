import { sql, type Selectable } from "kysely";
import { bandOf, ceiling } from "../../oracle/assess.ts";
import { erasureOf } from "./expiry.ts";
import { type Action, type ActionScope, HAPPENED, IN_EFFECT } from "./records.ts";
import { amendActions, saveActions } from "./save-actions.ts";
import type { Storage } from "../storage/storage.ts";
import { chunks, type Store, type Tables } from "../storage/tables.ts";

export { saveActions };

const ERASED_AT_ONCE = 250;

export interface Paging {
  /** The id of the last action of the previous page. */
  after?: string;
  limit?: number;
}

/** The row keeps the rating that was given. What is read from it is the rating that still holds. */
export function toAction(row: Selectable<Tables["action"]>): Action {
  const { id, run, resource, at, status, score, images, expiresAt } = row;
  const statements = JSON.parse(row.statements ?? "[]");
  const action: Action = { id, run, at, status, score, images, statements, ...JSON.parse(row.detail) };
  if (expiresAt) action.expiresAt = expiresAt;
  if (resource) for (const named of [action, ...action.effects]) named.resource ??= resource;
  const loss = erasureOf(action) ?? (row.isDamaged && "one of its images is missing or damaged");
  if (!loss || !IN_EFFECT.includes(status)) return action;
  return { ...action, ...ceiling(0), reasons: [loss, ...(bandOf(score) === "automatic" ? [] : action.reasons)] };
}

export function actionsWithin(store: Store, { runs, action, since, until }: ActionScope) {
  const ofRuns = store.selectFrom("action").where("action.run", "in", runs);
  const early = until ? ofRuns.where("action.at", "<=", until.toISOString()) : ofRuns;
  const recent = since ? early.where("action.at", ">=", since.toISOString()) : early;
  return action === undefined ? recent : recent.where("action.id", "=", action);
}

export function actionRecords({ store, scrub }: Storage) {
  const selectActions = store.selectFrom("action").selectAll();

  const within = (scope: ActionScope) => actionsWithin(store, scope);

  async function page(actions: typeof selectActions, { after, limit }: Paging): Promise<Action[]> {
    let query = actions.orderBy("at").orderBy("position");
    if (after !== undefined) {
      const last = store.selectFrom("action").select(["at", "position"]).where("id", "=", after);
      query = query.where(sql<boolean>`(at, position) > ${last}`);
    }
    return (await (limit === undefined ? query : query.limit(limit)).execute()).map(toAction);
  }

  async function erase(narrow: (actions: typeof selectActions) => typeof selectActions): Promise<void> {
    const worded = (from: Store) => narrow(from.selectFrom("action").selectAll().where("statements", "is not", null));
    while (await worded(store).limit(1).executeTakeFirst()) {
      await store.transaction().execute(async (transaction) => {
        const rows = await worded(transaction).limit(ERASED_AT_ONCE).execute();
        await amendActions(transaction, rows, { statements: null });
      });
    }
  }

  return {
    /** For what no resource records itself: refusals, and effects outside the database. */
    recordAction: (action: Action): Promise<void> => saveActions(store, [action]),

    async action(id: string): Promise<Action | undefined> {
      const row = await selectActions.where("id", "=", id).executeTakeFirst();
      return row && toAction(row);
    },

    /** Oldest first, as is `actionsSince`. */
    actions: (run: string, paging: Paging = {}): Promise<Action[]> =>
      page(selectActions.where("run", "=", run), paging),

    actionsSince: (since: Date, paging: Paging = {}): Promise<Action[]> =>
      page(selectActions.where("at", ">=", since.toISOString()), paging),

    /** What these runs did that is not in the automatic band. */
    doubtfulActions: (scope: ActionScope, paging: Paging = {}): Promise<Action[]> =>
      page(within(scope).selectAll().where("status", "in", HAPPENED).where("score", "<", 90), paging),

    /** Whether any of the actions with these ids is in the scope. */
    async hasAnyOf(scope: ActionScope, ids: readonly string[]): Promise<boolean> {
      for (const batch of chunks(ids))
        if (await within(scope).select("id").where("id", "in", batch).limit(1).executeTakeFirst()) return true;
      return false;
    },

    /** How many of these actions saved images in each resource that keeps its own records, whatever has become of them. */
    async countCaptured(scope: ActionScope): Promise<Record<string, number>> {
      const counts = await within(scope)
        .select(({ fn }) => ["resource", fn.countAll<number>().as("count")])
        .where("images", "!=", "none")
        .where("id", "not in", store.selectFrom("journalAction").select("action"))
        .groupBy("resource")
        .execute();
      return Object.fromEntries(counts.map(({ resource, count }) => [resource, count]));
    },

    async lastActionAt(scope: ActionScope): Promise<Date | undefined> {
      const { at } = await within(scope)
        .select(({ fn }) => fn.max<string | null>("at").as("at"))
        .executeTakeFirstOrThrow();
      return at === null ? undefined : new Date(at);
    },

    /** The ids of the resources in which these actions have something to take back, or to do again. */
    async resourcesToReverse(scope: ActionScope, direction: "undo" | "redo"): Promise<string[]> {
      const rows = await within(scope)
        .select("resource")
        .distinct()
        .where("status", "in", direction === "undo" ? IN_EFFECT : ["undone", "partly-undone"])
        .where("images", "!=", "none")
        .execute();
      return rows.flatMap(({ resource }) => resource ?? []);
    },

    /** Replaces the monitor's list of the run's actions that have lost an image. */
    async setDamaged(run: string, ids: readonly string[]): Promise<void> {
      const known = store.selectFrom("action").select("id").where("run", "=", run).where("isDamaged", "is not", null);
      const [was, is] = [new Set((await known.execute()).map(({ id }) => id)), new Set(ids)];
      const mark = async (changed: string[], isDamaged: 1 | null) => {
        for (const batch of chunks(changed))
          await store.updateTable("action").set({ isDamaged }).where("id", "in", batch).execute();
      };
      await mark(
        [...is].filter((id) => !was.has(id)),
        1,
      );
      await mark(
        [...was].filter((id) => !is.has(id)),
        null,
      );
    },

    /** A statement can hold the very values that its images do. */
    async eraseStatements(scope: { runs: string[] } | { now: Date; undatedBefore: Date }): Promise<void> {
      if ("now" in scope) {
        await erase((actions) => actions.where("expiresAt", "<=", scope.now.toISOString()));
        return erase((actions) =>
          actions
            .where("expiresAt", "is", null)
            .where("images", "!=", "kept")
            .where("at", "<", scope.undatedBefore.toISOString()),
        );
      }
      for (const runs of chunks(scope.runs)) await erase((actions) => actions.where("run", "in", runs));
      await scrub();
    },
  };
}

import { sql } from "kysely";
import { actionsWithin, toAction } from "./actions.ts";
import type { Action, ActionScope } from "./records.ts";
import type { Store } from "../storage/tables.ts";

export interface Window {
  limit: number;
  /** Only actions older than this one. */
  before?: string;
}

/** One page of these actions. */
export async function windowOf(
  store: Store,
  actions: ReturnType<typeof actionsWithin>,
  { limit, before }: Window,
): Promise<Action[]> {
  let query = actions.selectAll().orderBy("at", "desc").orderBy("position", "desc").limit(limit);
  if (before !== undefined) {
    const edge = store.selectFrom("action").select(["at", "position"]).where("id", "=", before);
    query = query.where(sql<boolean>`(at, position) < ${edge}`);
  }
  return (await query.execute()).map(toAction);
}

/** Bounded views of runs of any size. Both give the newest first. */
export function latestActions(store: Store) {
  return {
    latestActions: (scope: ActionScope, window: Window) => windowOf(store, actionsWithin(store, scope), window),

    /** The held actions whose approval is still open. It starts from the approvals, which are few. */
    async waitingActions({ runs, action }: Omit<ActionScope, "since">, limit: number): Promise<Action[]> {
      const open = store
        .selectFrom("approval")
        .select("action")
        .where("run", "in", runs)
        .where("status", "=", "pending");
      const chosen = action === undefined ? open : open.where("action", "=", action);
      return windowOf(store, store.selectFrom("action").where("id", "in", chosen), { limit });
    },
  };
}

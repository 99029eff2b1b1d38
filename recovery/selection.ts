// Which of a run's actions and effects a selection is about.
import { UsageError } from "../base/errors.ts";
import { actsOn, selectsOnlyRows } from "../capture/selection.ts";
import type { Selection } from "../capture/undo-plan.ts";
import { type Action, type ActionScope, HAPPENED } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Effect } from "../oracle/effect.ts";
import type { Undoable } from "./undo-options.ts";

type Searchable = Pick<Undoable, "findActions">;

const PAGE = 500;

/** Newest first. */
export async function* actionsIn(ledger: Ledger, scope: ActionScope): AsyncGenerator<Action> {
  let before: string | undefined;
  do {
    const page = await ledger.latestActions(scope, { limit: PAGE, before });
    yield* page;
    before = page[PAGE - 1]?.id;
  } while (before);
}

/** Gives a function for an action's selected effects. Where it cannot tell which they are, it errs towards all. */
export async function selectedEffects(
  resource: Searchable,
  scope: ActionScope,
  selection: Selection,
): Promise<(action: Action) => Effect[]> {
  const found = new Map<string, Set<string>>();
  for (const table of selection.tables ?? [])
    found.set(table, new Set(await resource.findActions({ table, since: scope.since }, scope)));
  return ({ id, effects }) => {
    const writes = effects.filter(({ op, table }) => op !== "select" && (table || !selectsOnlyRows(selection)));
    const chosen = selection.tables?.flatMap((table) => {
      const named = writes.filter((effect) => actsOn(effect, table));
      // No effect has the name of a project, of a tool's server, or of a table that was renamed since.
      return named.length === 0 && found.get(table)?.has(id) ? writes : named;
    });
    return [...new Set(chosen ?? writes)];
  };
}

async function hasChanged(ledger: Ledger, resource: Searchable, scope: ActionScope, table: string): Promise<boolean> {
  if (await ledger.hasAnyOf(scope, await resource.findActions({ table }, scope))) return true;
  // The images are not all: they may have expired, and a change of schema has none.
  for await (const { status, effects } of actionsIn(ledger, scope))
    if (HAPPENED.includes(status) && effects.some((effect) => effect.op !== "select" && actsOn(effect, table)))
      return true;
  return false;
}

/** A misspelt name would otherwise pass for a table in which there is nothing to undo. */
export async function requireTables(
  ledger: Ledger,
  resource: Searchable,
  scopes: ActionScope[],
  { id, selection }: { id: string; selection?: Selection },
): Promise<void> {
  for (const table of selection?.tables ?? []) {
    let isFound = false;
    for (const scope of scopes) isFound ||= await hasChanged(ledger, resource, scope, table);
    if (!isFound)
      throw new UsageError(
        `${id} has no saved change to a table, bucket or project called ${table}. "belay show ${id}" lists what it changed.`,
      );
  }
}

import type { RunOverview } from "../../ledger/runs/console-queries.ts";
import type { Window } from "../../ledger/actions/latest-actions.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Action } from "../../ledger/actions/records.ts";
import { unknownRun } from "../../ledger/runs/runs.ts";
import { describeEffect } from "../../oracle/effect.ts";
import { factsOf } from "../../recovery/graph.ts";

export const ACTIONS_A_PAGE = 50;
const RUNS_A_PAGE = 20;

export type ActionLine = Awaited<ReturnType<typeof linesOf>>[number];
export type RunBranch = RunOverview & { depth: number };

/** `older` is what to pass as `before` for the next page. */
export async function paged<Item extends { id: string }>(
  read: (window: Window) => Promise<Item[]>,
  { limit, before }: Window,
): Promise<{ items: Item[]; older?: string }> {
  const found = await read({ limit: limit + 1, before });
  return { items: found.slice(0, limit), older: found.length > limit ? found[limit - 1]?.id : undefined };
}

async function linesOf(ledger: Ledger, actions: Action[]) {
  const runs = await Promise.all([...new Set(actions.map(({ run }) => run))].map(ledger.run));
  const names = new Map(runs.map((run) => [run?.id, run?.name]));
  return actions.map((action) => {
    const writes = action.effects.filter(({ op }) => op !== "select");
    const effects = writes.slice(0, 3).map((effect) => describeEffect(effect).slice(0, 200));
    const facts = factsOf(action);
    const text = facts.text || effects.join("; ");
    return {
      ...facts,
      text,
      runName: names.get(action.run) ?? null,
      effects,
      moreEffects: writes.length - effects.length,
    };
  });
}

export async function actionPage(ledger: Ledger, read: (window: Window) => Promise<Action[]>, window: Window) {
  const { items, older } = await paged(read, window);
  return { items: await linesOf(ledger, items), older };
}

/** Each run is followed by its sub-agents. */
async function treeOf(ledger: Ledger, roots: RunOverview[]) {
  const { runs, complete } = await ledger.consoleQueries.descendants(roots.map(({ id }) => id));
  const branch = (run: RunOverview, depth: number): RunBranch[] => [
    { ...run, depth },
    ...runs.filter(({ parent }) => parent === run.id).flatMap((child) => branch(child, depth + 1)),
  ];
  return { items: roots.flatMap((root) => branch(root, 0)), complete };
}

export async function runPage(ledger: Ledger, before?: string) {
  const { items, older } = await paged(ledger.consoleQueries.roots, { limit: RUNS_A_PAGE, before });
  return { ...(await treeOf(ledger, items)), older };
}

export async function runTree(ledger: Ledger, id: string) {
  const run = await ledger.consoleQueries.run(id);
  if (!run) throw unknownRun(id);
  return { run, ...(await treeOf(ledger, [run])) };
}

/** What an operator has to know on any page. */
export async function overallStatus(ledger: Ledger) {
  const [fence, freeze] = [await ledger.fence.current(), await ledger.currentFreeze()];
  return {
    fence: fence && { at: fence.at, causes: fence.causes },
    freeze,
    totals: await ledger.consoleQueries.totals(),
    countdowns: await ledger.consoleQueries.countdowns(),
  };
}

import { approvedAndWaiting } from "../../authority/approval-state.ts";
import { openRequests } from "../../authority/grant-requests.ts";
import { counted, MOST_COUNTED, runLabel, tally } from "../../base/text.ts";
import type { RunOverview } from "../../ledger/runs/console-queries.ts";
import type { Window } from "../../ledger/actions/latest-actions.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Action } from "../../ledger/actions/records.ts";
import { unknownRun } from "../../ledger/runs/runs.ts";
import { describeEffect } from "../../oracle/effect.ts";
import { type Decided, withDecisions, withState } from "../../recovery/action-state.ts";
import { directFirst } from "../../recovery/direct-first.ts";
import { factsOf } from "../../recovery/graph.ts";

export const ACTIONS_A_PAGE = 50;
const RUNS_A_PAGE = 20;
const LONGEST_TEXT = 300;
/** What a change is called, by resource. */
const NOUNS = { s3: "object", project: "file", tool: "tool call", dump: "database" };

export type ActionLine = Awaited<ReturnType<typeof linesOf>>[number];
export type RunBranch = RunOverview & { depth: number; counts: Decided };

/** `older` is what to pass as `before` for the next page. */
export async function paged<Item extends { id: string }>(
  read: (window: Window) => Promise<Item[]>,
  { limit, before }: Window,
): Promise<{ items: Item[]; older?: string }> {
  const found = await read({ limit: limit + 1, before });
  return { items: found.slice(0, limit), older: found.length > limit ? found[limit - 1]?.id : undefined };
}

/** A long path loses its middle, since its end names the file. */
function abridged(text: string): string {
  const short = text.slice(0, 10 * LONGEST_TEXT).replaceAll(/[^\s"']{49,}/g, (word) => {
    const [, start, end] = /^((?:\w+:\/\/)?[^/]*\/).+(\/[^/]+\/[^/]+\/?)$/.exec(word) ?? [];
    return end ? `${start}…${end}` : word;
  });
  return short.length > LONGEST_TEXT ? `${short.slice(0, LONGEST_TEXT)}…` : short;
}

export const labelOf = async (ledger: Ledger, id: string): Promise<string> =>
  runLabel((await ledger.run(id)) ?? { id });

export async function linesOf(ledger: Ledger, actions: Action[]) {
  const names = new Map<string, string>();
  for (const run of new Set(actions.map((action) => action.run))) names.set(run, await labelOf(ledger, run));
  return (await Promise.all(actions.map((action) => withState(ledger, action)))).map((action) => {
    const writes = directFirst(action.effects).filter(({ op }) => op !== "select");
    const effects = writes.slice(0, 3).map((effect) => abridged(describeEffect(effect)));
    const text = abridged(action.statements.join("; ")) || effects.join("; ");
    return {
      ...factsOf(action),
      text,
      runName: names.get(action.run) ?? action.run,
      decision: action.decision,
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
  const { runs: descendants, complete } = await ledger.consoleQueries.descendants(roots.map(({ id }) => id));
  const runs = await withDecisions(ledger, [...roots, ...descendants]);
  const branch = (run: (typeof runs)[number], depth: number): RunBranch[] => [
    { ...run, depth },
    ...runs.filter(({ parent }) => parent === run.id).flatMap((child) => branch(child, depth + 1)),
  ];
  return { items: runs.slice(0, roots.length).flatMap((root) => branch(root, 0)), complete };
}

/** What of its changes, and its sub-agents', still stands: "3 rows", "1 file". */
async function standingChanges(ledger: Ledger, id: string): Promise<string[]> {
  const { rows, targets } = await ledger.consoleQueries.standingChanges(await ledger.family(id), Object.keys(NOUNS));
  const others = Object.entries(NOUNS).flatMap(([resource, noun]) => {
    const count = targets.get(resource) ?? 0;
    return count === 0 ? [] : count < MOST_COUNTED ? counted(count, noun) : `${tally(count)} ${noun}s`;
  });
  return [...(rows > 0 ? [counted(rows, "row")] : []), ...others];
}

export async function runPage(ledger: Ledger, before?: string) {
  const { items, older } = await paged(ledger.consoleQueries.roots, { limit: RUNS_A_PAGE, before });
  return { ...(await treeOf(ledger, items)), older };
}

export async function runTree(ledger: Ledger, id: string) {
  const run = await ledger.consoleQueries.run(id);
  if (!run) throw unknownRun(id);
  const parentName = run.parent && (await labelOf(ledger, run.parent));
  const [changes, tree] = [await standingChanges(ledger, id), await treeOf(ledger, [run])];
  const partly = tree.items.reduce((sum, { counts }) => sum + counts["partly-undone"], 0);
  const whose = tree.items.length > 1 ? ", sub-agents included" : "";
  const amount = `${partly > 0 ? "up to " : ""}${new Intl.ListFormat("en").format(changes)}`;
  const standing = changes.length > 0 ? `Changes in effect${whose}: ${amount}.` : undefined;
  return { run, parentName, standing, partly, ...tree };
}

/** What an operator has to know on any page. */
export async function overallStatus(ledger: Ledger) {
  const [fence, freeze] = [await ledger.fence.current(), await ledger.currentFreeze()];
  const totals = await ledger.consoleQueries.totals();
  const approvals =
    totals.approvals - (totals.approvals < MOST_COUNTED ? (await approvedAndWaiting(ledger)).length : 0);
  return {
    fence: fence && { at: fence.at, causes: fence.causes },
    freeze,
    totals: { ...totals, approvals, requests: (await openRequests(ledger)).length },
    countdowns: await ledger.consoleQueries.countdowns(),
  };
}

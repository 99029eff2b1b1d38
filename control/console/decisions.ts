import type { Catalog } from "../../authority/capabilities/catalog.ts";
import { grantWords, openRequests } from "../../authority/grant-requests.ts";
import { grantsWithUses } from "../../authority/grants.ts";
import type { Detail } from "../../gateway/manifests/plan.ts";
import { viewOf } from "../../gateway/manifests/view.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Manifest } from "../../ledger/actions/manifests.ts";
import { approvalState, missingStep } from "../../recovery/graph-steps.ts";
import { pinnedMachine } from "../../recovery/machines/controller.ts";
import { nextMove, operationView } from "../../recovery/machines/view.ts";
import { paged } from "./activity.ts";

const APPROVALS_A_PAGE = 20;
const MOST_MANIFESTS = 25;
const MOST_OPERATIONS = 50;

export async function approvalPage(ledger: Ledger, before?: string) {
  const { items, older } = await paged(ledger.consoleQueries.openApprovals, { limit: APPROVALS_A_PAGE, before });
  const approvals = await Promise.all(items.map(({ id }) => ledger.approval(id)));
  const views = approvals
    .filter((approval) => approval !== undefined)
    .map(async (approval) => {
      const state = await approvalState(ledger, approval);
      const runName = (await ledger.run(approval.run))?.name ?? null;
      return { ...approval, ...state, runName, next: await missingStep(ledger, approval.run, state) };
    });
  return { items: await Promise.all(views), older };
}

/** Those that were left half done come first, however old. */
export async function latestManifests(ledger: Ledger) {
  const outstanding = await ledger.manifests.list({ statuses: ["outstanding"], limit: MOST_MANIFESTS });
  const others = (await ledger.manifests.list({ limit: MOST_MANIFESTS })).filter(
    ({ status }) => status !== "outstanding",
  );
  return Promise.all(
    [...others, ...outstanding].toReversed().map((found) => viewOf(ledger, found as Manifest<Detail>)),
  );
}

export async function capabilities(ledger: Ledger, catalog: Catalog) {
  const requests = (await openRequests(ledger)).map((request) => ({ ...request, words: grantWords(request) }));
  return { names: [...catalog.keys()], grants: await grantsWithUses(ledger), requests };
}

/** The actions in doubt, and then those that were settled lately. */
export async function operations(ledger: Ledger) {
  const current = (await ledger.machines.current()).toSorted(
    (a, b) => Number(!!a.closedAt) - Number(!!b.closedAt) || b.openedAt.localeCompare(a.openedAt),
  );
  const views = current.slice(0, MOST_OPERATIONS).map(async (operation) => {
    const machine = operation.machine ? await pinnedMachine(ledger, operation.machine) : undefined;
    const view = operationView(operation, machine);
    const steps = await ledger.machines.history(operation.id);
    return { ...view, states: Object.keys(machine?.states ?? {}), steps, next: nextMove(view) };
  });
  return { items: await Promise.all(views), total: current.length };
}

import { approvalState } from "../../authority/approval-state.ts";
import { enrolledKeys } from "../../authority/approvers.ts";
import type { Catalog } from "../../authority/capabilities/catalog.ts";
import { grantWords, openRequests } from "../../authority/grant-requests.ts";
import { grantsWithUses } from "../../authority/grants.ts";
import { parsePasskey } from "../../authority/passkey.ts";
import { UsageError } from "../../base/errors.ts";
import type { Detail } from "../../gateway/manifests/plan.ts";
import { viewOf } from "../../gateway/manifests/view.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Manifest } from "../../ledger/actions/manifests.ts";
import { missingStep } from "../../recovery/graph-steps.ts";
import { pinnedMachine } from "../../recovery/machines/controller.ts";
import { nextMove, operationView } from "../../recovery/machines/view.ts";
import { labelOf, linesOf, paged } from "./activity.ts";

const APPROVALS_A_PAGE = 20;
const MOST_MANIFESTS = 25;
const MOST_OPERATIONS = 50;

export async function approvalView(ledger: Ledger, id: string) {
  const approval = await ledger.approval(id);
  if (!approval) throw new UsageError(`There is no approval ${id}.`);
  const state = await approvalState(ledger, approval);
  const [line] = await linesOf(ledger, [approval.action]);
  const next = await missingStep(ledger, approval.run, state);
  return { ...approval, ...state, runName: line?.runName, text: line?.text, next };
}

export async function approvalPage(ledger: Ledger, before?: string) {
  const { items, older } = await paged(ledger.consoleQueries.openApprovals, { limit: APPROVALS_A_PAGE, before });
  return { items: await Promise.all(items.map(({ id }) => approvalView(ledger, id))), older };
}

/** Each with its run's name. */
const named = <Item extends { run: string | null }>(ledger: Ledger, items: Item[]) =>
  Promise.all(items.map(async (item) => ({ ...item, runName: item.run && (await labelOf(ledger, item.run)) })));

/** Those that were left half done come first, however old. */
export async function latestManifests(ledger: Ledger) {
  const outstanding = await ledger.manifests.list({ statuses: ["outstanding"], limit: MOST_MANIFESTS });
  const others = (await ledger.manifests.list({ limit: MOST_MANIFESTS })).filter(
    ({ status }) => status !== "outstanding",
  );
  const views = [...others, ...outstanding].toReversed().map((found) => viewOf(ledger, found as Manifest<Detail>));
  return named(ledger, await Promise.all(views));
}

export async function capabilities(ledger: Ledger, catalog: Catalog) {
  const requests = (await openRequests(ledger)).map((request) => ({ ...request, words: grantWords(request) }));
  return {
    names: [...catalog.keys()],
    grants: await named(ledger, await grantsWithUses(ledger)),
    requests: await named(ledger, requests),
  };
}

export async function approvers(ledger: Ledger) {
  const keys = await enrolledKeys(ledger);
  return [...keys.values()].map(({ publicKey, enrolledBy, ...key }) => ({
    ...key,
    enrolledBy: keys.get(enrolledBy)?.name || enrolledBy,
    origin: parsePasskey(publicKey)?.origin,
  }));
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
    const action = await ledger.action(operation.id);
    const [line] = await linesOf(ledger, action ? [action] : []);
    return { ...view, text: line?.text, states: Object.keys(machine?.states ?? {}), steps, next: nextMove(view) };
  });
  return { items: await named(ledger, await Promise.all(views)), total: current.length };
}

import { approvalState } from "../../authority/approval-state.ts";
import { messageOf } from "../../base/errors.ts";
import { unknownRun } from "../../ledger/runs/runs.ts";
import { missingStep } from "../../recovery/graph-steps.ts";
import { withDecisions, withState } from "../../recovery/action-state.ts";
import { consequenceGraph, factsOf, type GraphOptions, pageOf } from "../../recovery/graph.ts";
import { type Call, own } from "./tool.ts";
import { flattened } from "../sql/explain/explanation.ts";

/** A resource that is down must not hide what the ledger has, nor pass for one in which nothing happened. */
async function catchUp(call: Call, { before, action }: GraphOptions): Promise<{ stale?: string }> {
  const stale = await call
    .resources()
    .then((resources) => resources.sync(call.ledger))
    .catch((error: unknown) => `Recent actions may be missing: ${messageOf(error)}`);
  for (const id of [before, action])
    if (id !== undefined) await own(call, `action ${id}`, await call.ledger.action(id));
  return stale ? { stale } : {};
}

export async function listRun(call: Call, options: GraphOptions) {
  const { ledger, origin, settings } = call;
  const staleness = await catchUp(call, options);
  const run = await ledger.runSummary(origin.run);
  if (!run) throw unknownRun(origin.run);
  const family = await ledger.family(run.id);
  const { actions, older } = await pageOf(ledger, family, options);
  const withStates = await Promise.all(actions.map((action) => withState(ledger, action)));
  return {
    run: (await withDecisions(ledger, [run]))[0],
    subRuns: family.length - 1,
    mode: settings.gate.mode,
    frozen: (await ledger.currentFreeze()) !== undefined,
    actions: withStates.map((action) => ({ ...factsOf(action), approval: action.approval })),
    older,
    ...staleness,
  };
}

export async function graph(call: Call, options: GraphOptions) {
  const staleness = await catchUp(call, options);
  return { ...(await consequenceGraph(call.ledger, call.origin.run, options)), ...staleness };
}

export async function approvalStatus(call: Call, { id }: { id: string }) {
  const { ledger } = call;
  const asked = (await ledger.manifests.find(id))?.approval ?? id;
  const approval = await own(call, `approval or manifest ${id}`, await ledger.approval(asked));
  const state = await approvalState(ledger, approval);
  const action = factsOf(await withState(ledger, approval.action));
  return { ...state, action, next: await missingStep(ledger, approval.run, state) };
}

export async function explainSql(call: Call, { sql }: { sql: string }) {
  const { ledger, settings, policy, log, origin } = call;
  const { explainText } = await import("../sql/explain/text.ts");
  const parts = { ledger, settings, policy, log, database: await call.database(), run: origin.run };
  const statements = (await explainText(parts, sql)).map(flattened);
  return { statements, note: "Nothing was executed. A write is judged again on the rows that it really changes." };
}

// What has become of an action. Its record says what Belay did with it then, and people and machines decide later.
import { type ApprovalState, approvalState, approvedAndWaiting, type Decision } from "../authority/approval-state.ts";
import type { Action, ActionStatus } from "../ledger/actions/records.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type Outcome, outcomeOf } from "./machines/view.ts";

export interface ActionState {
  state: ActionStatus | Decision["state"] | Outcome;
  /** Of the approval that it waits for, or that let it through. */
  decision?: ApprovalState;
}

export async function stateOf(ledger: Ledger, { id, status, approval: authority }: Action): Promise<ActionState> {
  const approval = authority === null ? undefined : await ledger.approval(authority);
  const decision = approval && (await approvalState(ledger, approval));
  const operation = status === "unknown" ? await ledger.machines.operation(id) : undefined;
  const state = status === "held" && decision ? decision.state : operation?.closedAt ? outcomeOf(operation) : status;
  return { state, ...(decision && { decision }) };
}

export const withState = async (ledger: Ledger, action: Action): Promise<Action & ActionState> => ({
  ...action,
  ...(await stateOf(ledger, action)),
});

export type Decided = Record<"approved" | "denied" | "void", number>;

/** How many actions were stopped, and that no one has let through. */
export const refusedOf = (counts: Decided & Record<"held" | "blocked", number>): number =>
  counts.held + counts.blocked + counts.denied + counts.void;

/** Takes those on which a person has decided out of each run's count of held actions. */
export async function withDecisions<Run extends { id: string; counts: { held: number } }>(
  ledger: Ledger,
  runs: Run[],
): Promise<(Run & { counts: Decided })[]> {
  const holding = runs.flatMap(({ id, counts }) => (counts.held > 0 ? [id] : []));
  const [tallies, approved] = [await ledger.heldByApproval(holding), await approvedAndWaiting(ledger)];
  return runs.map((run) => {
    const { pending = 0, spent = 0, denied = 0, void: voided = 0 } = tallies.get(run.id) ?? {};
    const signed = approved.filter((approval) => approval.run === run.id).length;
    // A screen's count of the held stops at a limit, and these do not.
    const held = Math.max(pending, run.counts.held - spent - denied - voided) - signed;
    return { ...run, counts: { ...run.counts, held, approved: spent + signed, denied, void: voided } };
  });
}

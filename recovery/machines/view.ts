import type { Operation, Verified } from "../../ledger/recovery/machines.ts";
import { RESOLVED } from "./events.ts";
import { type Machine, stateOf } from "./format.ts";

export type OperationView = ReturnType<typeof operationView>;

export type Outcome = Verified | "compensated";

/** What became of the action: as a person signed, as was found, or as a reconciliation stated when it closed the matter. */
export function outcomeOf({ memory, closedAt, retry }: Operation): Outcome {
  const { compensated, approvedBy, resolution, finding = "unknown" } = memory;
  if (compensated) return "compensated";
  if (approvedBy && resolution) return resolution;
  if (finding !== "unknown" || !closedAt || retry === "held") return finding;
  return retry === "applied" ? "applied" : "not-applied";
}

export function operationView(operation: Operation, machine?: Machine) {
  const { id, run, entry, state, retry, contained, openedAt, closedAt, memory, machine: digest } = operation;
  const { finding = "unknown", attempts, resolution = null, approval = null, approvedBy = [] } = memory;
  const pinned = { digest, name: machine?.name, version: machine?.version };
  const classification = machine && stateOf(machine, state ?? "")?.classification;
  return {
    id,
    run,
    entry,
    machine: pinned,
    state,
    classification,
    finding,
    outcome: outcomeOf(operation),
    /** A reconciliation ends the matter wherever its machine stands. */
    stage: closedAt && (!machine || stateOf(machine, state ?? "")?.type !== "final") ? "settled" : (state ?? "new"),
    attempts,
    retry,
    contained,
    resolution,
    approval,
    approvedBy,
    openedAt,
    closedAt,
  };
}

/** What a person can do about it. `words` come after "belay", and end with one of the `choices`. */
export function nextMove(view: OperationView): { text: string; words?: string; choices?: string[] } | undefined {
  const { id, closedAt, approval, resolution, state } = view;
  if (closedAt) return undefined;
  if (!state) return { text: 'No gateway has taken it up yet. "belay protect" does.' };
  if (approval) return { text: `To take it as ${resolution} and resume the run:`, words: `approve ${approval}` };
  return {
    text: "Once you know what became of it:",
    words: `machine send ${id} ${RESOLVED} --outcome `,
    choices: ["applied", "not-applied"],
  };
}

import type { Verified, Operation } from "../../ledger/recovery/machines.ts";
import type { ActionKind, State } from "./format.ts";
import { MOST_ATTEMPTS } from "./guards.ts";

const leftAnEffect = (finding?: Verified) => finding === "applied" || finding === "partial" || finding === "duplicate";

/** What the agent's identical retry meets once the matter is settled. Undefined until it is. */
export function settlement({ memory }: Operation): Operation["retry"] | undefined {
  const outcome = memory.approvedBy ? memory.resolution : memory.finding;
  return outcome === "applied" ? "applied" : outcome === "not-applied" || memory.compensated ? "free" : undefined;
}

/** Why no machine may enter this state now. */
export function objectionToState(operation: Operation, { classification, type }: State): string | undefined {
  const { finding, approvedBy } = operation.memory;
  const ends = type === "final" || classification === "closed";
  if ((classification === "retry-safe" || classification === "verified-not-applied") && finding !== "not-applied")
    return "there is no evidence that it was not applied";
  if (classification === "verified-applied" && !leftAnEffect(finding))
    return "there is no evidence that it was applied";
  if ((ends || classification === "recovered") && !settlement(operation)) return "its outcome is not settled";
  return ends && operation.contained && !approvedBy ? "no person has signed for the run to resume" : undefined;
}

/** Why no machine may do this now. */
export function objectionToAction({ memory, retry }: Operation, kind: ActionKind): string | undefined {
  if (kind === "retry" && memory.finding !== "not-applied") return "there is no evidence that it was not applied";
  if (kind === "retry" && retry === "free") return "the agent has been left to send it again";
  if (kind === "retry" && memory.attempts >= MOST_ATTEMPTS) return `it has been tried ${memory.attempts} times`;
  if (kind === "compensate" && !leftAnEffect(memory.finding)) return "there is no evidence that it was applied";
  return kind === "resume" && !memory.approvedBy ? "no person has signed for the run to resume" : undefined;
}

/** One verification that cannot tell leaves the outcome unknown. */
export function weigh(findings: Verified[]): Verified {
  const [first = "unknown", second] = new Set(findings.filter((finding) => finding !== "unknown"));
  return second ? "conflicting" : findings.includes("unknown") ? "unknown" : first;
}

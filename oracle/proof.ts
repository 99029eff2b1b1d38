export const OBLIGATIONS = ["capture", "invertible", "retention", "compensation", "executor"] as const;
export type Obligation = (typeof OBLIGATIONS)[number];

export interface Proof {
  obligations: Record<Obligation, boolean>;
  /** For each obligation, what was seen: why it holds or why it does not. */
  evidence: Record<Obligation, string>;
  /** Whether the inverse was run. Outside guarantee mode it is run only when something casts doubt on it. */
  drilled: boolean;
  /** `invertible` holds because the inverse is of a form known to be exact. Its evidence says why no drill ran. */
  recordedOnly?: boolean;
}

/** The evidence against `invertible` when nothing speaks against it, but no drill was run. */
export const UNREHEARSED = "the undo was not rehearsed";

export const failedObligations = (proof: Proof): Obligation[] => OBLIGATIONS.filter((name) => !proof.obligations[name]);

export function outcomeOf({ obligations, drilled }: Proof, name: Obligation): "ok" | "not run" | "failed" {
  if (obligations[name]) return "ok";
  return name === "invertible" && !drilled ? "not run" : "failed";
}

export type ObligationCheck = [holds: boolean, evidence: string];

export const unless = (objection: string | null | undefined, evidence: string): ObligationCheck =>
  objection ? [false, objection] : [true, evidence];

export function proofFrom(checks: Record<Obligation, ObligationCheck>, drilled: boolean): Proof {
  const pick = <Part extends 0 | 1>(part: Part): Record<Obligation, ObligationCheck[Part]> => ({
    capture: checks.capture[part],
    invertible: checks.invertible[part],
    retention: checks.retention[part],
    compensation: checks.compensation[part],
    executor: checks.executor[part],
  });
  return { obligations: pick(0), evidence: pick(1), drilled };
}

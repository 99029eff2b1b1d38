import type { Hazard, HazardKind } from "./effect.ts";
import { failedObligations, type Obligation, type Proof } from "./proof.ts";

/** Best first. */
const BANDS = ["automatic", "assisted", "manual", "impossible"] as const;
export type Band = (typeof BANDS)[number];

export interface Rating {
  band: Band;
  score: number;
}

export interface Assessment extends Rating {
  /** Worst first: the first one sets the score. */
  reasons: string[];
}

/** What is known of an action: its text before it runs, and its proof afterwards. */
export interface Evidence {
  changesData: boolean;
  hazards: readonly Hazard[];
  proof?: Proof;
}

interface Weakness {
  score: number;
  reason: string;
}

const HAZARD_SCORES: Record<HazardKind, number> = {
  forbidden: 0,
  outside: 0,
  uncaptured: 5,
  unknown: 10,
  schema: 40,
  unproven: 60,
};

const FAILED_OBLIGATION_SCORES: Record<Obligation, number> = {
  compensation: 0,
  capture: 10,
  retention: 25,
  invertible: 35,
  executor: 50,
};

export function bandOf(score: number): Band {
  if (score >= 90) return "automatic";
  if (score >= 60) return "assisted";
  return score >= 20 ? "manual" : "impossible";
}

export const isAtOrBelow = (band: Band, floor: Band): boolean => BANDS.indexOf(band) >= BANDS.indexOf(floor);

function proofWeaknesses(proof: Proof): Weakness[] {
  return failedObligations(proof)
    .filter((name) => name !== "invertible" || proof.drilled)
    .map((name) => ({ score: FAILED_OBLIGATION_SCORES[name], reason: proof.evidence[name] }));
}

function bestCase({ changesData, proof }: Evidence): Weakness {
  if (!changesData) return { score: 100, reason: "it changes no lasting data" };
  if (proof?.drilled)
    return { score: 100, reason: "all that it changes has an image, and the undo was run and checked" };
  if (proof?.recordedOnly) return { score: 95, reason: proof.evidence.invertible };
  if (proof) return { score: 95, reason: "all that it changes has an image; the undo was not rehearsed" };
  return { score: 90, reason: "what it changes will be captured" };
}

/** An action is as recoverable as its least recoverable part. */
export function assess(evidence: Evidence): Assessment {
  const weaknesses = [
    ...evidence.hazards.map(({ kind, reason }) => ({ score: HAZARD_SCORES[kind], reason })),
    ...(evidence.proof ? proofWeaknesses(evidence.proof) : []),
  ].toSorted((a, b) => a.score - b.score);
  const worst = weaknesses[0] ?? bestCase(evidence);
  const reasons = new Set([worst, ...weaknesses].map(({ reason }) => reason));
  return { band: bandOf(worst.score), score: worst.score, reasons: [...reasons] };
}

/** A run's ceiling, from the lowest score among its committed actions. */
export function ceiling(lowestScore: number | null): Rating {
  const score = lowestScore ?? 100;
  return { band: bandOf(score), score };
}

import type { Verified } from "../../ledger/recovery/machines.ts";
import type { State } from "./format.ts";

export const EVENT_OF_FINDING = {
  applied: "VERIFICATION_FOUND",
  "not-applied": "VERIFICATION_NOT_FOUND",
  partial: "VERIFICATION_PARTIAL",
  duplicate: "DUPLICATE_DETECTED",
  conflicting: "VERIFICATION_INCONCLUSIVE",
  unknown: "VERIFICATION_INCONCLUSIVE",
} as const satisfies Record<Verified, string>;

/** For success, and for failure. */
export const EVENTS_OF_RESULT = {
  retry: ["RETRY_ALLOWED", "RETRY_REFUSED"],
  compensate: ["COMPENSATION_SUCCEEDED", "COMPENSATION_FAILED"],
  contain: ["CONTAINMENT_COMPLETED", "CONTAINMENT_FAILED"],
} as const;

/** What the controller sends to a machine that has come to such a state and has nothing left to do. */
export const PROMPTS: Partial<Record<State["classification"], string>> = {
  started: "START_VERIFICATION",
  "effect-possible": "START_VERIFICATION",
  "verified-not-applied": "RETRY_REQUESTED",
  "retry-safe": "RETRY_REQUESTED",
  "verified-applied": "ACCEPT_EXISTING_RESULT",
  recovered: "BEGIN_RESUME_REVIEW",
};

export const RESOLVED = "HUMAN_RESOLUTION_RECORDED";
export const APPROVED = "RESUME_APPROVED";
export const REJECTED = "RESUME_REJECTED";

/** These report evidence, a handler's result or a signature, so nobody can send them. */
export const RESERVED: ReadonlySet<string> = new Set([
  ...Object.values(EVENT_OF_FINDING),
  ...Object.values(EVENTS_OF_RESULT).flat(),
  "VERIFICATION_FAILED",
  APPROVED,
  REJECTED,
]);

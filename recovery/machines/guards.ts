import type { Operation } from "../../ledger/recovery/machines.ts";

export const MOST_ATTEMPTS = 3;

/** A registry can give these further names. */
export const GUARDS = {
  "retry.within-attempt-limit": ({ memory }) => memory.attempts < MOST_ATTEMPTS,
  "evidence.applied": ({ memory }) => memory.finding === "applied",
  "evidence.not-applied": ({ memory }) => memory.finding === "not-applied",
  "resolution.stated": ({ memory }) => memory.resolution !== undefined,
  "resume.signed": ({ memory }) => memory.approvedBy !== undefined,
} satisfies Record<string, (operation: Operation) => boolean>;

export type Guard = (operation: Operation) => boolean;

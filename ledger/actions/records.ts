import type { Effect, Entry, Hazard } from "../../oracle/effect.ts";
import type { Proof } from "../../oracle/proof.ts";
import type { Decision } from "../../policy/verdict.ts";

export interface RunIdentity {
  id: string;
  name: string | null;
  parent: string | null;
  /** ISO 8601, as are all times in the ledger. */
  createdAt: string;
}

/** `pending`: on its way. `unknown`: sent, and nobody knows how it ended. `failed`: sent, and it changed nothing. */
export type ActionStatus =
  "committed" | "held" | "blocked" | "undone" | "partly-undone" | "pending" | "unknown" | "failed";

/** The statuses of an action that is known to have been applied, whatever has been taken back since. */
export const APPLIED: readonly ActionStatus[] = ["committed", "undone", "partly-undone"];

export const wasApplied = (status: string | undefined): boolean => APPLIED.some((one) => one === status);

/** It was applied, and all or some of it still stands. */
export const stillStands = (status: ActionStatus | undefined): boolean => wasApplied(status) && status !== "undone";

/** The statuses of an action that did, or may have, changed something. */
export const HAPPENED: readonly ActionStatus[] = [...APPLIED, "pending", "unknown"];

/** Those of them that an undo would have to take back. */
export const IN_EFFECT: readonly ActionStatus[] = ["committed", "partly-undone", "pending", "unknown"];

export interface Action extends Decision {
  id: string;
  run: string;
  entry: Entry;
  /** The id of the resource that it changed, or would have. It is fixed when the action is first recorded. */
  resource?: string;
  at: string;
  status: ActionStatus;
  /** What the agent sent, cut to a readable length. Empty once the images are gone. */
  statements: string[];
  /** Each is read with its resource, which is stored only where it is not the action's. */
  effects: Effect[];
  hazards: Hazard[];
  proof: Proof | null;
  /** `none` when the action saved no image. */
  images: "none" | "kept" | "expired" | "forgotten";
  /** When its images and statements are due to be erased. */
  expiresAt?: string;
  approval: string | null;
}

export interface Run extends RunIdentity {
  /** SCRAM. Null for the default run, and for a run that is known only from a resource's records. */
  verifier: string | null;
  revokedAt: string | null;
  /** Connections opened before this time are to be closed. Revoking a run sets it too. */
  stoppedAt: string | null;
}

export interface ActionScope {
  /** A run and its descendants. */
  runs: string[];
  /** Narrows it to one action of those runs. */
  action?: string;
  since?: Date;
  until?: Date;
}

export type MonitorState = "stable" | "degraded" | "lost";

export const SEVERITY: Record<MonitorState, number> = { stable: 0, degraded: 1, lost: 2 };

/** What the gateway knows of an action before it is settled. */
export type ActionRecord = Omit<Action, "id" | "run" | "entry" | "resource" | "at" | "status" | "images" | "expiresAt">;

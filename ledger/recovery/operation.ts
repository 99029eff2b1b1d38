import type { Tables } from "../storage/tables.ts";

/** What a verification found of an action whose answer was lost. */
export type Verified = "applied" | "not-applied" | "partial" | "duplicate" | "conflicting" | "unknown";

/** The Postgres server that a connection has reached. */
export interface ServerIdentity {
  /** Survives a crash. Differs after a failover, a point-in-time recovery, or a restore from a dump. */
  history: string;
  /** How many bytes of WAL it had flushed. */
  flushed: string;
  /** The connection's backend. */
  pid: number;
}

/** A transaction's id in Postgres, the key of the record that commits with it, and where it ran, if that is known. */
export type CommitKeys = Record<"xid" | "tx", string> & { server?: ServerIdentity };

/** What the sender left to recognise a request by. */
export interface OutcomeKeys {
  tool?: string;
  idempotencyKey?: unknown;
  commit?: CommitKeys;
}

export interface Task {
  kind: "verify" | "retry" | "compensate" | "contain" | "revoke" | "escalate" | "resume" | "audit";
  capability: string;
  with?: Record<string, string | number | boolean | string[]>;
}

export interface MachineEvent {
  id?: string;
  name: string;
  producer: "controller" | "handler" | "operator" | "approver";
  evidence?: string;
}

/** An event with what came of it, or a handler with its result. */
export interface HistoryEntry extends MachineEvent {
  machine?: string;
  from: string | null;
  to?: string;
  result?: string;
  notes: readonly string[];
}

/** All that a controller needs to go on where another was killed. */
export interface Memory {
  todo: Task[];
  results: { task: Task; ok: boolean; finding: Verified }[];
  inbox: MachineEvent[];
  /** The last verification, which is repeated after a retry. */
  verifiers: Task[];
  askingSince?: number;
  finding?: Verified;
  attempts: number;
  transitions: number;
  /** What a person says became of it. */
  resolution?: "applied" | "not-applied";
  approval?: string;
  approvedBy?: string[];
  prompted?: boolean;
  resent?: boolean;
  compensated?: boolean;
  failed?: boolean;
  escalated?: boolean;
  rejected?: boolean;
  /** The controller has seen to containment and escalation itself. */
  rescued?: boolean;
}

/** An action in doubt. It has the action's id. */
export type Operation = Omit<Tables["machineOperation"], "signs" | "memory" | "contained"> & {
  keys: OutcomeKeys;
  memory: Memory;
  contained: boolean;
};

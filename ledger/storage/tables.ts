import type { Generated, Kysely } from "kysely";
import type { Action, MonitorState } from "../actions/records.ts";

export interface Tables {
  run: {
    id: string;
    name: string | null;
    parent: string | null;
    createdAt: string;
    verifier: string | null;
    role: string | null;
    isDefault: 1 | null;
    stoppedAt: string | null;
    revokedAt: string | null;
    monitorState: MonitorState | null;
    committedRows: Generated<number>;
  };
  action: Pick<Action, "id" | "run" | "at" | "status" | "score" | "images"> & {
    position: Generated<number>;
    resource: string | null;
    rowCount: number;
    statements: string | null;
    salt: string | null;
    expiresAt: string | null;
    isDamaged: Generated<1 | null>;
    detail: string;
  };
  entry: Record<"at" | "kind" | "subject" | "evidence" | "previous" | "hash", string> & {
    seq: number;
    version: number;
    run: string | null;
  };
  approval: Record<"id" | "run" | "digest" | "request" | "action" | "requestedAt", string> & {
    status: "pending" | "spent" | "denied" | "void";
    needed: number;
    preview: string | null;
    closedAt: string | null;
  };
  signature: { approval: string; keyId: string; token: string };
  keyChange: Record<"publicKey" | "name" | "at" | "token", string> & { position: number; change: "add" | "remove" };
  freeze: { id: string; at: string; reason: string | null };
  standingGrant: { id: string; name: string; expiresAt: string; signed: string };
  grantRequest: Record<"run" | "name" | "scope" | "reason" | "at", string> & { uses: number; minutes: number };
  token: { digest: string; grantId: string; run: string; context: string; expiresAt: string; spentAt: string | null };
  countdown: { id: string; run: string; name: string; endsAt: string };
  cursor: { resource: string; position: string };
  journalAction: {
    position: Generated<number>;
    action: string;
    kind: string;
    intent: string | null;
    leaseUntil: string | null;
  };
  journalChange: Record<"action" | "kind" | "target" | "stateBefore", string> & {
    id: Generated<number>;
    stateAfter: string | null;
    /** `skipped`: an undo left it for good. One that a later undo may take back stays `applied`. */
    progress: "applied" | "moving" | "reverted" | "skipped";
  };
  journalAlias: Record<"kind" | "target" | "identity" | "standsFor", string>;
  ownDatabase: Record<"action" | "run" | "server" | "oid" | "xid" | "owner" | "names" | "epoch", string>;
  ownSession: Record<"action" | "backend", string>;
  manifest: Record<"id" | "run" | "approval" | "createdAt" | "status" | "parts", string> & { detail: string | null };
  machine: { digest: string; definition: string };
  machineOperation: Record<"id" | "run" | "entry" | "request" | "signs" | "memory" | "openedAt", string> &
    Record<"machine" | "state" | "dueAt" | "closedAt", string | null> & {
      retry: "held" | "applied" | "free";
      contained: 0 | 1;
    };
  machineStep: Record<"operation" | "id" | "at" | "detail", string> & { position: Generated<number> };
  residence: Record<"subject" | "home" | "place", string>;
  installation: { id: string; epoch: number };
  checkpoint: { storeId: string; place: string | null; seq: number };
  fenceException: { kind: "deferred" | "quarantined" | "lost"; name: string };
  notification: Record<"id" | "at" | "body" | "dueAt", string> & { attempts: number };
  lease: Record<"name" | "holder" | "until", string>;
}

export type Store = Kysely<Tables>;

export const now = (): string => new Date().toISOString();

/** A statement takes only so many parameters. */
export function* chunks<T>(items: readonly T[]): Generator<T[]> {
  const size = 500;
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

import { newId } from "../../base/ids.ts";
import { saveActions, toAction } from "../actions/actions.ts";
import { appendEntry, digestOf } from "../chain/chain.ts";
import type { Action } from "../actions/records.ts";
import { redactPreview } from "../actions/redact.ts";
import { now, type Store, type Tables } from "../storage/tables.ts";
import type { Preview } from "./preview.ts";

export type { Preview };

export type ApprovalStatus = Tables["approval"]["status"];
type Ending = Exclude<ApprovalStatus, "pending">;

export interface Approval {
  id: string;
  run: string;
  status: ApprovalStatus;
  proofDigest: string;
  requestedAt: string;
  /** How many approvers have to sign. */
  needed: number;
  action: Action;
  /** Null once it has been erased with the statements. */
  preview: Preview | null;
}

export interface ApprovalRequest {
  /** Covers all that a signature binds. */
  digest: string;
  /** Covers only what the agent sent. */
  request: string;
  needed: number;
  preview: Preview;
  action: Action;
}

const PREVIEW_VERSION = 1;
const ENDINGS = ["approval.spent", "approval.denied", "approval.void"];

const pendingIn = (store: Store, run: string) =>
  store.selectFrom("approval").select("id").where("run", "=", run).where("status", "=", "pending");

/** The compare-and-set. It asks the chain too, so that setting a status back revives nothing. */
async function close(transaction: Store, id: string, status: Ending, evidence: object = {}): Promise<boolean> {
  const closed = await transaction
    .updateTable("approval")
    .set({ status, closedAt: now() })
    .where((where) => where.and({ id, status: "pending" }))
    .returning(["run", "digest"])
    .executeTakeFirst();
  const endings = transaction.selectFrom("entry").select("seq").where("subject", "=", id).where("kind", "in", ENDINGS);
  if (!closed || (await endings.executeTakeFirst())) return false;
  const { run, digest } = closed;
  await appendEntry(transaction, { kind: `approval.${status}`, run, subject: id, evidence: { digest, ...evidence } });
  return true;
}

async function open(transaction: Store, { action, preview, ...asked }: ApprovalRequest): Promise<string> {
  const { run } = action;
  const id = newId("apr");
  for (const stale of await pendingIn(transaction, run).where("request", "=", asked.request).execute())
    await close(transaction, stale.id, "void", { replacedBy: id });
  await saveActions(transaction, [{ ...action, status: "held", approval: id }]);
  const stored = JSON.stringify({ version: PREVIEW_VERSION, ...redactPreview(action.entry, preview) });
  await transaction
    .insertInto("approval")
    .values({ ...asked, id, run, action: action.id, status: "pending", requestedAt: now(), preview: stored })
    .execute();
  const evidence = { digest: asked.digest, action: action.id, needed: asked.needed };
  await appendEntry(transaction, { kind: "approval.requested", run, subject: id, evidence });
  return id;
}

export function approvalRecords(store: Store) {
  const selectApprovals = store
    .selectFrom("approval")
    .innerJoin("action", "action.id", "approval.action")
    .selectAll("action")
    .select([
      "approval.id as approval",
      "approval.status as approvalStatus",
      "digest",
      "requestedAt",
      "needed",
      "preview",
    ])
    .orderBy("action.position");

  async function read(query: typeof selectApprovals): Promise<Approval[]> {
    return (await query.execute()).map((row) => {
      const { approval: id, run, approvalStatus: status, digest: proofDigest, requestedAt, needed } = row;
      const preview = JSON.parse(row.preview ?? "null");
      return { id, run, status, proofDigest, requestedAt, needed, action: toAction(row), preview };
    });
  }

  return {
    /** Records the held action too. A retry gets the same approval, unless the state has moved, which voids it. */
    requestApproval: (asked: ApprovalRequest): Promise<{ id: string; isNew: boolean }> =>
      store.transaction().execute(async (transaction) => {
        const same = await pendingIn(transaction, asked.action.run)
          .where("digest", "=", asked.digest)
          .where("preview", "is not", null)
          .executeTakeFirst();
        return same ? { id: same.id, isNew: false } : { id: await open(transaction, asked), isNew: true };
      }),

    /** Signed or not, oldest first. */
    pendingApprovals: (): Promise<Approval[]> => read(selectApprovals.where("approval.status", "=", "pending")),

    /** The pending ones that have a signature, good or not. */
    signedApprovals: (): Promise<Approval[]> =>
      read(
        selectApprovals
          .where("approval.status", "=", "pending")
          .where("preview", "is not", null)
          .where("approval.id", "in", store.selectFrom("signature").select("approval")),
      ),

    approval: async (id: string): Promise<Approval | undefined> =>
      (await read(selectApprovals.where("approval.id", "=", id)))[0],

    approvalStatus: async (id: string): Promise<ApprovalStatus | undefined> =>
      (await store.selectFrom("approval").select("status").where("id", "=", id).executeTakeFirst())?.status,

    pendingApprovalFor: async (run: string, digest: string): Promise<string | undefined> =>
      (await pendingIn(store, run).where("digest", "=", digest).executeTakeFirst())?.id,

    pendingApprovalsOf: (run: string): Promise<Approval[]> =>
      read(selectApprovals.where("approval.run", "=", run).where("approval.status", "=", "pending")),

    /** How many a run has pending, apart from those that this request would replace. */
    async othersPending(run: string, request: string): Promise<number> {
      return (await pendingIn(store, run).where("request", "!=", request).execute()).length;
    },

    async denialSince(run: string, digest: string, since: Date): Promise<string | undefined> {
      const denied = await store
        .selectFrom("approval")
        .select("id")
        .where((where) => where.and({ run, digest, status: "denied" }))
        .where("closedAt", ">=", since.toISOString())
        .executeTakeFirst();
      return denied?.id;
    },

    /** Not yet verified. */
    signatures: (approval: string): Promise<{ token: string }[]> =>
      store.selectFrom("signature").select("token").where("approval", "=", approval).execute(),

    /** Replaces that key's earlier signature, which may have expired. */
    addSignature: (
      { id, run, proofDigest: digest }: Approval,
      { keyId, token, expiresAt }: { keyId: string; token: string; expiresAt: string },
    ): Promise<void> =>
      store.transaction().execute(async (transaction) => {
        await transaction
          .insertInto("signature")
          .values({ approval: id, keyId, token })
          .onConflict((conflict) => conflict.columns(["approval", "keyId"]).doUpdateSet({ token }))
          .execute();
        const evidence = { digest, by: keyId, expiresAt, token: digestOf(token) };
        await appendEntry(transaction, { kind: "approval.signed", run, subject: id, evidence });
      }),

    /** Of any number of callers, one gets true. */
    closeApproval: (id: string, status: Ending, evidence?: object): Promise<boolean> =>
      store.transaction().execute((transaction) => close(transaction, id, status, evidence)),
  };
}

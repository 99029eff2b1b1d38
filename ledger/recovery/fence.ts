import { readAnchor } from "../chain/anchor.ts";
import { appendEntries, appendEntry, atomically, digestOf, GENESIS, hashOf, type Head } from "../chain/chain.ts";
import type { Storage } from "../storage/storage.ts";
import { now, type Store } from "../storage/tables.ts";

/** The archive that `belay restore` put back. */
export interface Snapshot {
  id: string;
  installation: string;
  createdAt: string;
  digest: string;
}

export interface Fence {
  /** Null until the marker has been written. */
  id: string | null;
  at: string | null;
  causes: string[];
  /** The ledger may have forgotten things. Otherwise only a store has. */
  forgetful: boolean;
  snapshot: Snapshot | null;
}

export type Alarm = Pick<Fence, "causes" | "forgetful"> & { snapshot?: Snapshot };

/** The marker is the chain's last entry with this subject, so it cannot be removed without a trace. */
export const FENCE_SUBJECT = "fence";
export const FENCED = "Belay is fenced after a restore, until a person reconciles it";
const VERSION = 1;

/** These stay paused until someone signs for their outcome. */
export const deferredIn = (store: Store) =>
  store.selectFrom("fenceException").select("name").where("kind", "=", "deferred");

export async function chainHas(store: Store, { seq, hash }: Head): Promise<boolean> {
  const entry = await store.selectFrom("entry").select("hash").where("seq", "=", seq).executeTakeFirst();
  return (entry ?? GENESIS).hash === hash;
}

/** Anything but an intact receipt is a fence. */
export async function markedFence(store: Store): Promise<Fence | undefined> {
  const marks = store.selectFrom("entry").selectAll().where("subject", "=", FENCE_SUBJECT);
  const entry = await marks.orderBy("seq", "desc").limit(1).executeTakeFirst();
  if (!entry) return undefined;
  const isIntact = hashOf(entry) === entry.hash;
  if (isIntact && entry.kind === "fence.cleared") return undefined;
  const { version, causes, forgetful, snapshot } = isIntact ? JSON.parse(entry.evidence) : { version: null };
  const marker = { id: `fen_${entry.hash.slice(0, 16)}`, at: entry.at };
  if (version === VERSION) return { ...marker, causes, forgetful, snapshot };
  return { ...marker, causes: ["the fence's marker is damaged"], forgetful: true, snapshot: null };
}

/** Any of these may have been spent or revoked in the time that the ledger has forgotten. */
export async function withdrawAuthority(transaction: Store): Promise<void> {
  const approvals = await transaction
    .updateTable("approval")
    .set({ status: "void", closedAt: now() })
    .where("status", "=", "pending")
    .returning(["id", "run", "digest"])
    .execute();
  const revoked = transaction.selectFrom("entry").select("subject").where("kind", "=", "revocation");
  const grants = await transaction.selectFrom("standingGrant").select("id").where("id", "not in", revoked).execute();
  const evidence = { because: "fence" };
  await appendEntries(transaction, [
    ...approvals.map(({ id, run, digest }) => {
      return { kind: "approval.void", run, subject: id, evidence: { digest, ...evidence } };
    }),
    ...grants.map(({ id }) => ({ kind: "revocation", subject: id, evidence })),
  ]);
  await transaction.deleteFrom("token").execute();
  await transaction.deleteFrom("countdown").execute();
}

/** The same for runs' credentials. */
async function distrustRuns(transaction: Store): Promise<void> {
  await transaction
    .updateTable("run")
    .set({ verifier: null, revokedAt: now(), stoppedAt: now() })
    .where("isDefault", "is", null)
    .where("revokedAt", "is", null)
    .execute();
}

/** Adds to the fence that stands, if there is one. False if it says nothing new. */
export function raiseFence(store: Store, alarm: Alarm): Promise<boolean> {
  return atomically(store, async (transaction) => {
    const raised = await markedFence(transaction);
    const causes = [...new Set([...(raised?.causes ?? []), ...alarm.causes])];
    if (causes.length === raised?.causes.length && !alarm.snapshot) return false;
    if (alarm.snapshot || (alarm.forgetful && !raised?.forgetful)) {
      await withdrawAuthority(transaction);
      await distrustRuns(transaction);
    }
    const forgetful = alarm.forgetful || raised?.forgetful === true;
    const evidence = { version: VERSION, causes, forgetful, snapshot: alarm.snapshot ?? raised?.snapshot ?? null };
    await appendEntry(transaction, { kind: "fence.raised", subject: FENCE_SUBJECT, evidence });
    return true;
  });
}

export function fenceRecords({ store, anchor, isShared }: Storage) {
  /** Each home anchors a shared ledger by itself, and no reconciliation could reach them all. */
  async function anchorAlarm(): Promise<Alarm | undefined> {
    const head = isShared ? undefined : readAnchor(anchor);
    if (!head || (await chainHas(store, head))) return undefined;
    return { causes: ["the ledger is older than its anchor"], forgetful: true };
  }

  async function current(): Promise<Fence | undefined> {
    const marked = await markedFence(store);
    const alarm = marked ? undefined : await anchorAlarm();
    return alarm ? { ...alarm, id: null, at: null, snapshot: null } : marked;
  }

  return {
    /** Reads only. */
    current,

    /** An alarm from before the last reconciliation is out of date, which `epoch` tells. */
    raise: (alarm: Alarm, epoch?: number): Promise<boolean> =>
      atomically(store, async (transaction) => {
        const identity = await transaction.selectFrom("installation").select("epoch").executeTakeFirst();
        return epoch === undefined || epoch === identity?.epoch ? raiseFence(transaction, alarm) : false;
      }),

    /** Whether the ledger was put back after it recorded this action, and so may have forgotten what was done about it. */
    async hasForgottenSince(action: string): Promise<boolean> {
      const entries = store.selectFrom("entry").select("seq").orderBy("seq").limit(1);
      const later = await entries
        .where((where) => where.and({ subject: FENCE_SUBJECT, kind: "fence.raised" }))
        .where("evidence", "like", '%"forgetful":true%')
        .where("seq", ">", entries.where("subject", "=", action))
        .executeTakeFirst();
      return later !== undefined;
    },

    /** Writes the marker for what only the anchor shows. */
    async heedAnchor(): Promise<void> {
      const alarm = await anchorAlarm();
      if (alarm && !(await markedFence(store))?.forgetful) await raiseFence(store, alarm);
    },

    /** False if the run has asked about this fence before. */
    noteRequest: (fence: string, run: string, reason: string): Promise<boolean> =>
      atomically(store, async (transaction) => {
        const request = { kind: "fence.requested", subject: fence, run };
        const earlier = transaction.selectFrom("entry").select("seq");
        if (await earlier.where((where) => where.and(request)).executeTakeFirst()) return false;
        await appendEntry(transaction, { ...request, evidence: { reasonDigest: digestOf(reason) } });
        return true;
      }),
  };
}

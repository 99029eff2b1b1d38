import { appendEntry, atomically } from "../chain/chain.ts";
import { type Identity, identityIn } from "./checkpoints.ts";
import { FENCE_SUBJECT, markedFence, withdrawAuthority } from "./fence.ts";
import { handOver } from "../actions/journal-intents.ts";
import type { Action } from "../actions/records.ts";
import { type Home, isHere } from "../storage/residence.ts";
import { amendActions } from "../actions/save-actions.ts";
import { chunks, now, type Store, type Tables } from "../storage/tables.ts";

export type Exception = Tables["fenceException"];
export type Finding = "applied" | "not-applied";

/** An action or a manifest that may have been sent, or whose recovery is under way. */
export interface Doubt {
  id: string;
  run: string;
  at: string;
  status: Action["status"] | "committing";
}

export interface Settlement {
  /** Null where only deferred actions are settled. */
  fence: string | null;
  /** As they were when the plan was made. */
  before: Identity | undefined;
  after: Identity;
  outcomes: Record<string, Finding>;
  exceptions: Exception[];
  receipt: object;
}

const OPEN = ["pending", "unknown"] as const;

async function settleManifest(transaction: Store, id: string, finding: Finding): Promise<void> {
  const status = finding === "applied" ? "committed" : "failed";
  const manifest = transaction.updateTable("manifest").set({ status }).where("id", "=", id);
  const settled = await manifest.where("status", "=", "committing").returning(["run", "approval"]).executeTakeFirst();
  if (!settled) return;
  const { run, approval } = settled;
  await appendEntry(transaction, { kind: `manifest.${status}`, run, subject: id, evidence: { approval } });
}

/** Its changes keep no after-state, so undo calls each a conflict rather than guess whose write it finds. */
async function settleAction(transaction: Store, id: string, finding: Finding): Promise<void> {
  const isApplied = finding === "applied";
  const journal = transaction.selectFrom("journalAction").select("kind").where("action", "=", id);
  const action = await transaction.selectFrom("action").select("status").where("id", "=", id).executeTakeFirst();
  // What a command did to files is found by comparing them with its checkpoint, which needs it to stay open.
  const isFoundByLooking = isApplied && (await journal.executeTakeFirst())?.kind === "project";
  if (OPEN.some((status) => status === action?.status) && !isFoundByLooking) {
    await handOver(transaction, id);
    const own = transaction.updateTable("journalAction").where("action", "=", id);
    await own.set({ intent: null, leaseUntil: null }).execute();
    if (!isApplied) await transaction.deleteFrom("journalChange").where("action", "=", id).execute();
    await amendActions(transaction, [{ id }], { status: isApplied ? "committed" : "failed" });
  }
  await transaction
    .updateTable("machineOperation")
    .set({ retry: isApplied ? "applied" : "free", contained: 0, dueAt: null, closedAt: now() })
    .where("id", "=", id)
    .execute();
}

/** What the fence asks of the ledger, and the one transaction that clears it. */
export function reconciliation(store: Store, home?: Home) {
  const excepted = (kind: Exception["kind"]) =>
    store.selectFrom("fenceException").select("name").where("kind", "=", kind);
  const journalled = store.selectFrom("journalAction").select("action");
  const kept = store.selectFrom("action").select("id").where("images", "=", "kept");

  return {
    exceptions: async (kind: Exception["kind"]): Promise<string[]> =>
      (await excepted(kind).orderBy("name").execute()).map(({ name }) => name),

    async doubts(): Promise<Doubt[]> {
      const recovering = store.selectFrom("machineOperation").select("id").where("closedAt", "is", null);
      const actions = await store
        .selectFrom("action")
        .select(["id", "run", "at", "status"])
        .where((where) => where.or([where("status", "in", OPEN), where("id", "in", recovering)]))
        .orderBy("position")
        .execute();
      const manifests = await store
        .selectFrom("manifest")
        .select(["id", "run", "createdAt as at"])
        .where("status", "=", "committing")
        .orderBy("id")
        .execute();
      return [...actions, ...manifests.map((manifest) => ({ ...manifest, status: "committing" as const }))];
    },

    /** Those that a fence voided with a signature on them, which may have been spent unseen. */
    async voidedApprovals(): Promise<string[]> {
      const entries = store.selectFrom("entry").select("subject").distinct();
      const last = store.selectFrom("entry").select(({ fn }) => fn.max("seq").as("seq"));
      const cleared = last.where((where) => where.and({ subject: FENCE_SUBJECT, kind: "fence.cleared" }));
      const voided = await entries
        .where("seq", ">", (await cleared.executeTakeFirst())?.seq ?? 0)
        .where("kind", "=", "approval.void")
        .where("evidence", "like", '%"because":"fence"%')
        .where("subject", "in", entries.where("kind", "=", "approval.signed"))
        .orderBy("subject")
        .execute();
      return voided.map(({ subject }) => subject);
    },

    /** The actions whose images the protected database should hold. */
    keptInDatabase: async (): Promise<string[]> =>
      (await kept.where("id", "not in", journalled).where("status", "in", ["committed", "undone"]).execute()).map(
        ({ id }) => id,
      ),

    /** The recorded states of one driver's changes, for the actions that should still have their images. */
    async *keptChanges(kind: string) {
      const changes = store.selectFrom("journalChange").selectAll().where("kind", "=", kind);
      const first = changes
        .where("action", "in", kept)
        .where(isHere(home, "journalChange.action"))
        .orderBy("id")
        .limit(500);
      let page = await first.execute();
      for (let last = page.at(-1); last; last = page.at(-1)) {
        for (const { action, stateBefore, stateAfter } of page)
          yield { action, states: [JSON.parse(stateBefore), JSON.parse(stateAfter ?? "null")] as unknown[] };
        page = await first.where("id", ">", last.id).execute();
      }
    },

    /** Those of these actions that the ledger has never heard of. */
    async strangers(ids: readonly string[]): Promise<string[]> {
      const known = new Set<string>();
      for (const batch of chunks(ids))
        for (const { id } of await store.selectFrom("action").select("id").where("id", "in", batch).execute())
          known.add(id);
      return ids.filter((id) => !known.has(id));
    },

    /** False, with nothing done, if the fence or the epoch is no longer the plan's. */
    settle: ({ fence, before, after, outcomes, exceptions, receipt }: Settlement): Promise<boolean> =>
      atomically(store, async (transaction) => {
        const standing = await markedFence(transaction);
        if ((standing?.id ?? null) !== fence || (await identityIn(transaction))?.epoch !== before?.epoch) return false;
        if (standing?.forgetful) await withdrawAuthority(transaction);
        for (const [id, finding] of Object.entries(outcomes)) {
          await (id.startsWith("man_") ? settleManifest : settleAction)(transaction, id, finding);
          const deferral = transaction.deleteFrom("fenceException").where("kind", "=", "deferred");
          await deferral.where("name", "=", id).execute();
        }
        if (standing) {
          await transaction.deleteFrom("fenceException").where("kind", "=", "quarantined").execute();
          await transaction.deleteFrom("checkpoint").execute();
          await transaction.deleteFrom("installation").execute();
          await transaction.insertInto("installation").values(after).execute();
        }
        for (const exception of exceptions) {
          if (exception.kind === "deferred") await handOver(transaction, exception.name);
          const adding = transaction.insertInto("fenceException").values(exception);
          await adding.onConflict((conflict) => conflict.columns(["kind", "name"]).doNothing()).execute();
        }
        await appendEntry(transaction, { kind: "fence.cleared", subject: FENCE_SUBJECT, evidence: receipt });
        return true;
      }),
  };
}

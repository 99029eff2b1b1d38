import { appendEntry, atomically } from "../chain/chain.ts";
import { type Identity, identityIn } from "./marks.ts";
import { FENCE_SUBJECT, markedFence, withdrawAuthority } from "./fence.ts";
import { handOver } from "../actions/journal-intents.ts";
import { type Action, APPLIED } from "../actions/records.ts";
import { type Home, isHere } from "../storage/residence.ts";
import { amendActions } from "../actions/save-actions.ts";
import { chunks, now, type Store, type Tables } from "../storage/tables.ts";

export type Exception = Tables["fenceException"];
/** What a person, or a store's record, says became of an action. */
export type StatedOutcome = "applied" | "not-applied";

/** An action or a manifest that may have been sent, or whose recovery is under way. */
export interface UnknownOutcome {
  id: string;
  run: string;
  at: string;
  status: Action["status"] | "committing";
}

/** Each change's action, with its states before and after. */
export type KeptChanges = AsyncGenerator<{ action: string; states: unknown[] }>;

export interface Settlement {
  /** Null where only deferred actions are settled. */
  fence: string | null;
  /** As they were when the plan was made. */
  before: Identity | undefined;
  after: Identity;
  outcomes: Record<string, StatedOutcome>;
  exceptions: Exception[];
  /** The ids of the resources whose changes are found by looking afterwards, which needs an action to stay open. */
  foundLater: readonly string[];
  receipt: object;
}

const OPEN = ["pending", "unknown"] as const;

async function settleManifest(transaction: Store, id: string, finding: StatedOutcome): Promise<void> {
  const status = finding === "applied" ? "committed" : "failed";
  const manifest = transaction.updateTable("manifest").set({ status }).where("id", "=", id);
  const settled = await manifest.where("status", "=", "committing").returning(["run", "approval"]).executeTakeFirst();
  if (!settled) return;
  const { run, approval } = settled;
  await appendEntry(transaction, { kind: `manifest.${status}`, run, subject: id, evidence: { approval } });
}

/** Its changes keep no after-state, so undo calls each a conflict rather than guess whose write it finds. */
async function settleAction(
  transaction: Store,
  id: string,
  finding: StatedOutcome,
  foundLater: readonly string[],
): Promise<void> {
  const isApplied = finding === "applied";
  const journal = transaction.selectFrom("journalAction").select("kind").where("action", "=", id);
  const action = await transaction.selectFrom("action").select("status").where("id", "=", id).executeTakeFirst();
  const isFoundByLooking = isApplied && foundLater.includes((await journal.executeTakeFirst())?.kind ?? "");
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
  const kept = store.selectFrom("action").select("id").where("images", "=", "kept");

  return {
    exceptions: async (kind: Exception["kind"]): Promise<string[]> =>
      (await excepted(kind).orderBy("name").execute()).map(({ name }) => name),

    async unknownOutcomes(): Promise<UnknownOutcome[]> {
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

    /** The actions whose images a resource that keeps its own records should hold. */
    keptIn: async (resource: string): Promise<string[]> =>
      (await kept.where("resource", "=", resource).where("status", "in", APPLIED).execute()).map(({ id }) => id),

    /** The recorded states of one resource's changes, for the actions that should still have their images. */
    async *keptChanges(kind: string): KeptChanges {
      const changes = store.selectFrom("journalChange").selectAll().where("kind", "=", kind);
      const first = changes
        .where("action", "in", kept)
        .where(isHere(home, "journalChange.action"))
        .orderBy("id")
        .limit(500);
      let page = await first.execute();
      for (let last = page.at(-1); last; last = page.at(-1)) {
        for (const { action, stateBefore, stateAfter } of page)
          yield { action, states: [JSON.parse(stateBefore), JSON.parse(stateAfter ?? "null")] };
        page = await first.where("id", ">", last.id).execute();
      }
    },

    /** Those of these actions that the ledger has never heard of. */
    async unrecorded(ids: readonly string[]): Promise<string[]> {
      const known = new Set<string>();
      for (const batch of chunks(ids))
        for (const { id } of await store.selectFrom("action").select("id").where("id", "in", batch).execute())
          known.add(id);
      return ids.filter((id) => !known.has(id));
    },

    /** False, with nothing done, if the fence or the epoch is no longer the plan's. */
    settle: ({ fence, before, after, outcomes, exceptions, foundLater, receipt }: Settlement): Promise<boolean> =>
      atomically(store, async (transaction) => {
        const raised = await markedFence(transaction);
        if ((raised?.id ?? null) !== fence || (await identityIn(transaction))?.epoch !== before?.epoch) return false;
        if (raised?.forgetful) await withdrawAuthority(transaction);
        for (const [id, finding] of Object.entries(outcomes)) {
          await (id.startsWith("man_") ? settleManifest : settleAction)(transaction, id, finding, foundLater);
          const deferral = transaction.deleteFrom("fenceException").where("kind", "=", "deferred");
          await deferral.where("name", "=", id).execute();
        }
        if (raised) {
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

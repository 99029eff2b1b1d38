import { sql, type SqlBool } from "kysely";
import { deferredIn } from "../recovery/fence.ts";
import { atomically } from "../chain/chain.ts";
import { leaseEnd } from "../storage/leases.ts";
import { noteSuccess, openOperation } from "../recovery/machines.ts";
import type { Action } from "./records.ts";
import { type Home, isHere, reside } from "../storage/residence.ts";
import { amendActions, saveActions } from "./save-actions.ts";
import { chunks, now, type Store } from "../storage/tables.ts";

export interface NewChange {
  target: string;
  before: unknown;
  after: unknown;
}

export interface Intent {
  /** The id of its resource. */
  kind: string;
  intent: unknown;
  changes: readonly NewChange[];
  /** Its sender does not wait for it. It has images already, and its driver finds its changes later. */
  detached?: boolean;
  /** Any gateway on a shared ledger can reach its resource, so it is not tied to this home. */
  isShared?: boolean;
}

export type Ending = { outcome: "applied"; changes: readonly NewChange[] } | { outcome: "not-applied" | "unknown" };

export interface Lapsed extends Intent {
  action: string;
  status: Action["status"];
  silentMs: number;
}

/** Narrows a query on `journalAction` to one resource, if one is given. */
export const isOfKind = (kind: string | undefined) =>
  kind === undefined ? sql<SqlBool>`true` : sql<SqlBool>`${sql.ref("journalAction.kind")} = ${kind}`;

export const encodeState = (state: unknown): string | null => (state === null ? null : JSON.stringify(state));

async function replaceChanges(store: Store, action: string, kind: string, changes: readonly NewChange[]) {
  await store.deleteFrom("journalChange").where("action", "=", action).execute();
  await addChanges(store, action, kind, changes);
}

async function addChanges(store: Store, action: string, kind: string, changes: readonly NewChange[]) {
  for (const batch of chunks(changes)) {
    const rows = batch.map(({ target, before, after }) => {
      const states = { stateBefore: JSON.stringify(before), stateAfter: encodeState(after) };
      return { action, kind, target, ...states, progress: "applied" as const };
    });
    await store.insertInto("journalChange").values(rows).execute();
  }
}

/** Undefined unless the request can be recognised again, by the `digest` in its intent. */
async function requestOf(transaction: Store, action: string) {
  const found = await transaction
    .selectFrom("journalAction")
    .innerJoin("action", "action.id", "journalAction.action")
    .select(["run", "intent"])
    .where("action", "=", action)
    .executeTakeFirst();
  const { digest, tool, idempotencyKey } = JSON.parse(found?.intent ?? "null") ?? {};
  return found && typeof digest === "string" ? { run: found.run, digest, keys: { tool, idempotencyKey } } : undefined;
}

/** A request that can be recognised again is handed to a recovery machine. */
export async function handOver(transaction: Store, action: string): Promise<void> {
  const request = await requestOf(transaction, action);
  if (request) await openOperation(transaction, action, request.digest, request.keys);
}

/** The journal from an action's intent to its outcome. */
export function journalIntents(store: Store, home?: Home) {
  const unsettled = store
    .selectFrom("journalAction")
    .innerJoin("action", "action.id", "journalAction.action")
    .where("action.id", "not in", deferredIn(store))
    .where("leaseUntil", "is not", null);
  const unsettledHere = unsettled.where(isHere(home, "action.id"));

  async function conclude(transaction: Store, action: string, ending: Ending) {
    const own = transaction.updateTable("journalAction").where("action", "=", action);
    if (ending.outcome === "unknown") {
      await own.set({ leaseUntil: now() }).where("leaseUntil", ">", now()).execute();
      return "unknown";
    }
    const request = ending.outcome === "applied" ? await requestOf(transaction, action) : undefined;
    if (request) await noteSuccess(transaction, request.run, request.digest);
    const { kind } = await own.set({ intent: null, leaseUntil: null }).returning("kind").executeTakeFirstOrThrow();
    await replaceChanges(transaction, action, kind, ending.outcome === "applied" ? ending.changes : []);
    return ending.outcome === "applied" ? "committed" : "failed";
  }

  return {
    begin: (action: Action, { kind, intent, changes, isShared }: Intent, leaseMs?: number): Promise<void> =>
      atomically(store, async (transaction) => {
        await saveActions(transaction, [{ ...action, resource: kind }]);
        await transaction
          .insertInto("journalAction")
          .values({ action: action.id, kind, intent: JSON.stringify(intent ?? null), leaseUntil: leaseEnd(leaseMs) })
          .execute();
        if (!isShared) await reside(transaction, home, action.id);
        await replaceChanges(transaction, action.id, kind, changes);
      }),

    renew: (action: string) =>
      store
        .updateTable("journalAction")
        .set({ leaseUntil: leaseEnd() })
        .where("action", "=", action)
        .where("leaseUntil", "is not", null)
        .execute(),

    async amendIntent(action: string, intent: unknown): Promise<void> {
      const amended = await store
        .updateTable("journalAction")
        .set({ intent: JSON.stringify(intent), leaseUntil: leaseEnd() })
        .where("action", "=", action)
        .where("leaseUntil", "is not", null)
        .executeTakeFirstOrThrow();
      if (amended.numUpdatedRows === 0n) throw new Error(`action ${action} was given up while its sender was silent`);
    },

    handOver: (action: string): Promise<void> => atomically(store, (transaction) => handOver(transaction, action)),

    /** Hands over the run's requests with this digest that were sent before that time, and are still on their way. */
    async handOverRepeated(run: string, digest: string, before: Date): Promise<void> {
      const waiting = unsettled.select(["action", "intent"]).where("run", "=", run).where("status", "=", "pending");
      for (const { action, intent } of await waiting.where("at", "<", before.toISOString()).execute())
        if (JSON.parse(intent ?? "null")?.digest === digest)
          await atomically(store, (transaction) => handOver(transaction, action));
    },

    /** The sender's word, which replaces whatever was concluded in its absence. */
    settle: (action: Action, ending: Ending): Promise<void> =>
      atomically(store, async (transaction) => {
        if (ending.outcome === "unknown") await handOver(transaction, action.id);
        await saveActions(transaction, [{ ...action, status: await conclude(transaction, action.id, ending) }]);
      }),

    /** Adds to what a detached action has done. Unless it `closes`, more may follow. */
    extend: (action: Action, changes: readonly NewChange[], closes: boolean): Promise<void> =>
      atomically(store, async (transaction) => {
        const own = transaction.updateTable("journalAction").where("action", "=", action.id);
        const leaseUntil = closes ? null : now();
        const { kind } = await own.set({ leaseUntil }).returning("kind").executeTakeFirstOrThrow();
        await addChanges(transaction, action.id, kind, changes);
        await saveActions(transaction, [action]);
      }),

    /** The actions in doubt or ongoing that nobody holds a lease on, without their changes. */
    unattended: (kind?: string) =>
      unsettledHere
        .where(isOfKind(kind))
        .select(["action", "kind", "run", "at", "expiresAt", "journalAction.position"])
        .where("leaseUntil", "<=", now())
        .orderBy("journalAction.position")
        .execute(),

    /** What someone else found out. It counts only while the sender has said nothing. */
    resolve: (id: string, ending: Ending): Promise<void> =>
      atomically(store, async (transaction) => {
        const action = transaction.selectFrom("action").select("status").where("id", "=", id);
        const { status: was } = await action.executeTakeFirstOrThrow();
        if (was !== "pending" && was !== "unknown") return;
        await handOver(transaction, id);
        const status = await conclude(transaction, id, ending);
        if (status !== was) await amendActions(transaction, [{ id }], { status });
      }),

    /** The actions whose senders gave up or died, oldest first. */
    async lapsed(kind?: string, except: ReadonlySet<string> = new Set()): Promise<Lapsed[]> {
      const rows = await unsettledHere
        .where(isOfKind(kind))
        .select(["action", "status", "kind", "intent", "leaseUntil"])
        .where("leaseUntil", "<=", now())
        .orderBy("journalAction.position")
        .execute();
      const lapsed: Lapsed[] = [];
      for (const { intent, leaseUntil, ...row } of rows.filter(({ action }) => !except.has(action))) {
        const stored = await store
          .selectFrom("journalChange")
          .selectAll()
          .where("action", "=", row.action)
          .orderBy("id")
          .execute();
        const changes = stored.map(({ target, stateBefore, stateAfter }) => {
          return { target, before: JSON.parse(stateBefore), after: JSON.parse(stateAfter ?? "null") };
        });
        const silentMs = Date.now() - Date.parse(leaseUntil ?? "");
        lapsed.push({ ...row, intent: JSON.parse(intent ?? "null"), changes, silentMs });
      }
      return lapsed;
    },

    /** How many of these runs' actions a live sender is still waiting for. */
    async inFlight(kind: string, runs: string[]): Promise<number> {
      const live = unsettled.select("action").where("leaseUntil", ">", now()).where("run", "in", runs);
      return (await live.where(isOfKind(kind)).execute()).length;
    },
  };
}

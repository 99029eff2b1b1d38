import { newId } from "../../base/ids.ts";
import { deferredIn } from "./fence.ts";
import { appendEntry, atomically } from "../chain/chain.ts";
import type { Memory, Operation, OutcomeKeys, HistoryEntry } from "./operation.ts";
import type { Action } from "../actions/records.ts";
import { type Home, isHere } from "../storage/residence.ts";
import { amendActions, saveActions } from "../actions/save-actions.ts";
import { chunks, now, type Store, type Tables } from "../storage/tables.ts";

export type * from "./operation.ts";

/** So long after it was settled, an identical request is taken for a retry. */
export const RETRY_WINDOW_MS = 10 * 60_000;
const POSTPONED_MS = 30_000;

const windowStart = () => new Date(Date.now() - RETRY_WINDOW_MS).toISOString();

const toOperation = ({ signs, memory, contained, ...row }: Tables["machineOperation"]): Operation => ({
  ...row,
  keys: JSON.parse(signs),
  memory: JSON.parse(memory),
  contained: contained === 1,
});

/** Counts this process's writes, so that a cached answer is never older than they are. */
const revisions = { count: 0 };

const RETRY_SUCCEEDED = "RETRY_SUCCEEDED";

/** The times that this request was lost without effect since it last succeeded. */
const lossesOf = (store: Store, run: string, request: string) =>
  store
    .selectFrom("machineOperation")
    .select(["id", "state"])
    .where((where) => where.and({ run, request, retry: "free" }))
    .where((where) => where.or([where("closedAt", "is", null), where("closedAt", ">", windowStart())]))
    .where("id", "not in", store.selectFrom("machineStep").select("operation").where("id", "=", RETRY_SUCCEEDED))
    .execute();

/** Starts the count of its attempts afresh. It is a row of its own, since a controller may still hold the operation. */
export async function noteSuccess(transaction: Store, run: string, request: string): Promise<void> {
  for (const { id: operation, state } of await lossesOf(transaction, run, request)) {
    const event: HistoryEntry = {
      id: RETRY_SUCCEEDED,
      name: RETRY_SUCCEEDED,
      producer: "controller",
      from: state,
      notes: [],
    };
    const row = { operation, id: RETRY_SUCCEEDED, at: now(), detail: JSON.stringify(event) };
    await transaction.insertInto("machineStep").values(row).execute();
  }
}

export async function openOperation(transaction: Store, id: string, request: string, keys: OutcomeKeys): Promise<void> {
  const action = transaction.selectFrom("action").select(["run", "detail"]).where("id", "=", id);
  const { run, detail } = await action.executeTakeFirstOrThrow();
  const earlier = await lossesOf(transaction, run, request);
  const memory: Memory = {
    todo: [],
    results: [],
    inbox: [],
    verifiers: [],
    attempts: earlier.length + 1,
    transitions: 0,
  };
  const stored = { entry: JSON.parse(detail).entry, signs: JSON.stringify(keys), memory: JSON.stringify(memory) };
  await transaction
    .insertInto("machineOperation")
    .values({ id, run, request, ...stored, retry: "held", contained: 0, openedAt: now(), dueAt: now() })
    .onConflict((conflict) => conflict.column("id").doNothing())
    .execute();
  revisions.count++;
}

async function save(transaction: Store, operation: Operation, event?: HistoryEntry): Promise<void> {
  const { id, run, machine, state, retry, contained, dueAt, closedAt, memory } = operation;
  await transaction
    .updateTable("machineOperation")
    .set({ machine, state, retry, dueAt, closedAt, contained: contained ? 1 : 0, memory: JSON.stringify(memory) })
    .where("id", "=", id)
    .execute();
  revisions.count++;
  if (!event) return;
  const evidence = { ...event, id: event.id ?? newId("evt") };
  const row = { operation: id, id: evidence.id, at: now(), detail: JSON.stringify(evidence) };
  await transaction.insertInto("machineStep").values(row).execute();
  // A handler's words can hold the user's data, and the chain is kept for ever.
  const notes = event.producer === "handler" ? undefined : event.notes;
  await appendEntry(transaction, {
    kind: "machine.step",
    run,
    subject: id,
    evidence: { ...evidence, notes, digest: machine },
  });
}

async function erase(transaction: Store, operation: string, keys: OutcomeKeys): Promise<void> {
  const kept = JSON.stringify({ ...keys, idempotencyKey: undefined });
  await transaction.updateTable("machineOperation").set({ signs: kept }).where("id", "=", operation).execute();
  const steps = transaction.selectFrom("machineStep").select(["id", "detail"]).where("operation", "=", operation);
  for (const { id, detail } of await steps.execute()) {
    const event: HistoryEntry = JSON.parse(detail);
    if (event.producer !== "handler") continue;
    await transaction
      .updateTable("machineStep")
      .set({ detail: JSON.stringify({ ...event, notes: [] }) })
      .where((where) => where.and({ operation, id }))
      .execute();
  }
}

export function machineRecords(store: Store, home?: Home) {
  const operations = store.selectFrom("machineOperation").selectAll().orderBy("openedAt");
  const statusOf = async (from: Store, id: string) =>
    (await from.selectFrom("action").select("status").where("id", "=", id).executeTakeFirst())?.status;

  return {
    revision: (): number => revisions.count,

    /** For an action that no journal holds. Its resource's own record may have reached the ledger first. */
    open: (action: Action, request: string, keys: OutcomeKeys): Promise<void> =>
      atomically(store, async (transaction) => {
        if (!(await statusOf(transaction, action.id))) await saveActions(transaction, [action]);
        await openOperation(transaction, action.id, request, keys);
      }),

    noteSuccess: (run: string, request: string): Promise<void> =>
      atomically(store, (transaction) => noteSuccess(transaction, run, request)),

    markFailed: (id: string): Promise<void> =>
      atomically(store, async (transaction) => {
        if ((await statusOf(transaction, id)) === "unknown")
          await amendActions(transaction, [{ id }], { status: "failed" });
      }),

    pin: (operation: Operation, digest: string, machine: object): Promise<void> =>
      atomically(store, async (transaction) => {
        await transaction
          .insertInto("machine")
          .values({ digest, definition: JSON.stringify(machine) })
          .onConflict((conflict) => conflict.column("digest").doNothing())
          .execute();
        await save(transaction, operation);
        await appendEntry(transaction, {
          kind: "machine.pinned",
          run: operation.run,
          subject: operation.id,
          evidence: { digest },
        });
      }),

    async definition(digest: string): Promise<unknown> {
      const found = await store
        .selectFrom("machine")
        .select("definition")
        .where("digest", "=", digest)
        .executeTakeFirst();
      return found && JSON.parse(found.definition);
    },

    /** The caller holds the operation's lease. */
    save: (operation: Operation, event?: HistoryEntry): Promise<void> =>
      atomically(store, (transaction) => save(transaction, operation, event)),

    async postpone(id: string): Promise<void> {
      const dueAt = new Date(Date.now() + POSTPONED_MS).toISOString();
      await store.updateTable("machineOperation").set({ dueAt }).where("id", "=", id).execute();
    },

    operation: async (id: string): Promise<Operation | undefined> =>
      (await operations.where("id", "=", id).execute()).map(toOperation)[0],

    /** Those that are open, or were closed within the retry window. Oldest first. */
    async current(): Promise<Operation[]> {
      const recent = operations.where((where) =>
        where.or([where("closedAt", "is", null), where("closedAt", ">", windowStart())]),
      );
      return (await recent.execute()).map(toOperation);
    },

    async due(entries: readonly string[]): Promise<string[]> {
      const rows = await store
        .selectFrom("machineOperation")
        .select("id")
        .where("dueAt", "<=", now())
        .where("id", "not in", deferredIn(store))
        .where("entry", "in", entries)
        .where(isHere(home, "machineOperation.id"))
        .execute();
      return rows.map(({ id }) => id);
    },

    async history(id: string): Promise<(HistoryEntry & { at: string })[]> {
      const rows = await store
        .selectFrom("machineStep")
        .selectAll()
        .where("operation", "=", id)
        .orderBy("position")
        .execute();
      return rows.map(({ at, detail }) => ({ at, ...JSON.parse(detail) }));
    },

    /** Drops what can hold these runs' data: idempotency keys, and what handlers said. */
    erase: (runs: readonly string[]): Promise<void> =>
      atomically(store, async (transaction) => {
        for (const some of chunks(runs)) {
          const owned = transaction.selectFrom("machineOperation").select(["id", "signs"]).where("run", "in", some);
          for (const { id, signs } of await owned.execute()) await erase(transaction, id, JSON.parse(signs));
        }
        revisions.count++;
      }),

    async hasHistoryEntry(operation: string, id: string): Promise<boolean> {
      const same = store
        .selectFrom("machineStep")
        .select("id")
        .where((where) => where.and({ operation, id }));
      return (await same.executeTakeFirst()) !== undefined;
    },
  };
}

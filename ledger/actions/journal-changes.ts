import { type Selectable, sql } from "kysely";
import { deferredIn } from "../recovery/fence.ts";
import { actionsWithin } from "./actions.ts";
import { atomically } from "../chain/chain.ts";
import { encodeState, isOfKind } from "./journal-intents.ts";
import { type Action, type ActionScope, HAPPENED } from "./records.ts";
import { type Home, isHere, placeElsewhere } from "../storage/residence.ts";
import { amendActions } from "./save-actions.ts";
import { chunks, type Store, type Tables } from "../storage/tables.ts";

export type Progress = Tables["journalChange"]["progress"];
export type Alias = Tables["journalAlias"];
export type JournalAction = Pick<Action, "id" | "status" | "images" | "at"> & { expiresAt: string | null };

export interface StoredChange {
  id: number;
  action: string;
  /** Of its action. */
  position: number;
  kind: string;
  target: string;
  before: unknown;
  after: unknown;
  progress: Progress;
}

const ERASED_AT_ONCE = 200;

const decode = ({ stateBefore, stateAfter, ...row }: Selectable<Tables["journalChange"]> & { position: number }) => ({
  ...row,
  before: JSON.parse(stateBefore),
  after: JSON.parse(stateAfter ?? "null"),
});

/** The journal as undo, redo and retention use it. Changes come oldest first. */
export function journalChanges(store: Store, home?: Home) {
  const everyones = store
    .selectFrom("journalChange")
    .innerJoin("journalAction", "journalAction.action", "journalChange.action")
    .selectAll("journalChange")
    .select("journalAction.position")
    .orderBy("journalAction.position")
    .orderBy("journalChange.id");
  const changes = everyones.where(isHere(home, "journalChange.action"));
  const withImages = store
    .selectFrom("journalAction")
    .innerJoin("action", "action.id", "journalAction.action")
    .where("images", "=", "kept");
  const journalled = (scope: ActionScope, kind?: string) =>
    actionsWithin(store, scope).innerJoin("journalAction", "journalAction.action", "action.id").where(isOfKind(kind));

  return {
    hasActionsIn: async (kind: string, scope: ActionScope): Promise<boolean> =>
      (await journalled(scope, kind).select("action.id").limit(1).executeTakeFirst()) !== undefined,

    actionsIn: (kind: string, scope: ActionScope): Promise<JournalAction[]> =>
      journalled(scope, kind)
        .select(["action.id", "status", "images", "at", "expiresAt"])
        .where("status", "in", HAPPENED)
        .where("images", "!=", "none")
        .where(isHere(home, "action.id"))
        .orderBy("journalAction.position")
        .execute(),

    /** The actions that `actionsIn` leaves out, since another home has their images. */
    async actionsElsewhere(scope: ActionScope, kind?: string): Promise<(JournalAction & { place: string | null })[]> {
      if (!home) return [];
      return journalled(scope, kind)
        .select(["action.id", "status", "images", "at", "expiresAt", placeElsewhere(home, "action.id").as("place")])
        .where("status", "in", HAPPENED)
        .where("images", "!=", "none")
        .where((where) => where.not(isHere(home, "action.id")))
        .execute();
    },

    async changesIn(kind: string, scope: ActionScope): Promise<StoredChange[]> {
      const actions = actionsWithin(store, scope).select("action.id");
      return (await changes.where(isOfKind(kind)).where("journalChange.action", "in", actions).execute()).map(decode);
    },

    async changesOf(action: string, limit: number): Promise<StoredChange[]> {
      return (await everyones.where("journalChange.action", "=", action).limit(limit).execute()).map(decode);
    },

    async hasChangesTo(kind: string, target: string): Promise<boolean> {
      const own = store.selectFrom("journalChange").select("id").where("kind", "=", kind).where("target", "=", target);
      return (await own.limit(1).executeTakeFirst()) !== undefined;
    },

    /** All that any run did to these targets. */
    async historyOf(kind: string, targets: string[]): Promise<{ changes: StoredChange[]; aliases: Alias[] }> {
      const found = { changes: [] as StoredChange[], aliases: [] as Alias[] };
      const ofKind = changes.where("journalChange.kind", "=", kind);
      const aliases = store.selectFrom("journalAlias").selectAll().where("kind", "=", kind);
      for (const batch of chunks(targets)) {
        for (const row of await ofKind.where("target", "in", batch).execute()) found.changes.push(decode(row));
        for (const alias of await aliases.where("target", "in", batch).execute()) found.aliases.push(alias);
      }
      return found;
    },

    targetsSince: (kind: string, since: Date) =>
      withImages
        .innerJoin("journalChange", "journalChange.action", "action.id")
        .select(["action.id as action", "target"])
        .where(isOfKind(kind))
        .where("at", ">=", since.toISOString())
        .orderBy("journalAction.position")
        .execute(),

    saveProgress: (moved: readonly StoredChange[], aliases: readonly Alias[] = []): Promise<void> =>
      atomically(store, async (transaction) => {
        for (const { id, before, after, progress } of moved) {
          const columns = { stateBefore: JSON.stringify(before), stateAfter: encodeState(after), progress };
          await transaction.updateTable("journalChange").set(columns).where("id", "=", id).execute();
        }
        for (const alias of aliases) {
          const { kind, target, identity } = alias;
          await transaction
            .deleteFrom("journalAlias")
            .where((where) => where.and({ kind, target, identity }))
            .execute();
          await transaction.insertInto("journalAlias").values(alias).execute();
        }
      }),

    /** An action that has been reversed is no longer in doubt. */
    markReversed: (
      actions: readonly JournalAction[],
      status: "undone" | "partly-undone" | "committed",
    ): Promise<void> =>
      atomically(store, async (transaction) => {
        const changed = actions.filter((action) => action.status !== status);
        await amendActions(transaction, changed, { status });
        for (const batch of chunks(changed.map(({ id }) => id))) {
          const settled = transaction.updateTable("journalAction").set({ intent: null, leaseUntil: null });
          await settled.where("action", "in", batch).execute();
        }
      }),

    /** The next few actions that are due to lose their images. */
    async erasable(scope: { runs: string[] } | { now: Date }, kind?: string): Promise<string[]> {
      const due =
        "runs" in scope
          ? withImages.where("run", "in", scope.runs)
          : withImages.where("expiresAt", "<=", scope.now.toISOString());
      const rows = await due
        .select("action")
        .where(isOfKind(kind))
        .where("status", "!=", "pending")
        .where("action.id", "not in", deferredIn(store))
        .where(isHere(home, "action.id"))
        .limit(ERASED_AT_ONCE)
        .execute();
      return rows.map(({ action }) => action);
    },

    markErased: (actions: string[], images: "expired" | "forgotten"): Promise<void> =>
      atomically(store, async (transaction) => {
        await amendActions(
          transaction,
          actions.map((id) => ({ id })),
          { images },
        );
        await transaction.deleteFrom("journalChange").where("action", "in", actions).execute();
        const settled = transaction.updateTable("journalAction").set({ intent: null, leaseUntil: null });
        await settled.where("action", "in", actions).execute();
        const inUse = sql`select 1 from journal_change where kind = journal_alias.kind and target = journal_alias.target`;
        await transaction
          .deleteFrom("journalAlias")
          .where(sql<boolean>`not exists (${inUse})`)
          .execute();
      }),
  };
}

import { randomBytes } from "node:crypto";
import { UsageError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { scramVerifier } from "../../base/scram.ts";
import { appendEntry } from "../chain/chain.ts";
import type { MonitorState, Run } from "../actions/records.ts";
import { chunks, now, type Store } from "../storage/tables.ts";

const RUN_COLUMNS = ["id", "name", "parent", "createdAt", "verifier", "revokedAt", "stoppedAt"] as const;

const CLOCK_SKEW_MS = 60_000;

export const unknownRun = (id: string) => new UsageError(`There is no run ${id}. "belay runs" lists them.`);

export function runRecords(store: Store) {
  const selectRun = store.selectFrom("run").select(RUN_COLUMNS);
  const run = (id: string): Promise<Run | undefined> => selectRun.where("id", "=", id).executeTakeFirst();

  /** The run and its descendants. Empty for an unknown run. */
  async function family(id: string): Promise<string[]> {
    const members = await store
      .withRecursive("member(id)", (query) =>
        query
          .selectFrom("run")
          .select("id")
          .where("id", "=", id)
          .union(query.selectFrom("run").innerJoin("member", "member.id", "run.parent").select("run.id")),
      )
      .selectFrom("member")
      .select("id")
      .execute();
    return members.map((member) => member.id);
  }

  async function interrupt(id: string, change: { stoppedAt: string; revokedAt?: string }): Promise<string[]> {
    const members = await family(id);
    if (members.length === 0) throw unknownRun(id);
    for (const ids of chunks(members)) await store.updateTable("run").set(change).where("id", "in", ids).execute();
    return members;
  }

  return {
    run,
    family,

    /** The run's login name is its id. The password is given out here, once. */
    async startRun(
      options: { name?: string | null; parent?: string | null; role?: string | null } = {},
    ): Promise<{ run: Run; password: string }> {
      const { name = null, parent = null, role = null } = options;
      const parentRun = parent === null ? undefined : await run(parent);
      if (parent !== null && !parentRun) throw unknownRun(parent);
      if (parentRun?.revokedAt) throw new UsageError(`Run ${parent} is revoked, so no run can start under it.`);
      const password = randomBytes(24).toString("base64url");
      const started = await store
        .insertInto("run")
        .values({ id: newId("run"), name, parent, role, createdAt: now(), verifier: scramVerifier(password) })
        .returning(RUN_COLUMNS)
        .executeTakeFirstOrThrow();
      return { run: started, password };
    },

    /** The run that the backend's own login joins. */
    async defaultRun(): Promise<Run> {
      const selectDefault = selectRun.where("isDefault", "=", 1);
      const existing = await selectDefault.executeTakeFirst();
      if (existing) return existing;
      await store
        .insertInto("run")
        .values({ id: newId("run"), name: "default", createdAt: now(), isDefault: 1 })
        .onConflict((conflict) => conflict.column("isDefault").doNothing())
        .execute();
      return selectDefault.executeTakeFirstOrThrow();
    },

    /** Reaches its descendants too, and returns the ids of all. */
    stopRun: (id: string): Promise<string[]> => interrupt(id, { stoppedAt: now() }),

    async revokeRun(id: string): Promise<string[]> {
      if (await selectRun.where("id", "=", id).where("isDefault", "=", 1).executeTakeFirst()) {
        throw new UsageError(`Run ${id} uses the backend's own login. Change that role's password, then stop the run.`);
      }
      const members = await interrupt(id, { stoppedAt: now(), revokedAt: now() });
      // It moves the chain's head, so that a ledger which is put back to before it is found out.
      await appendEntry(store, { kind: "run.revoked", run: id, subject: id, evidence: {} });
      return members;
    },

    /** The runs that were stopped or revoked, at or after `since` if it is given. A revocation may bear another machine's time. */
    interruptions: (since?: Date): Promise<Pick<Run, "id" | "stoppedAt" | "revokedAt">[]> =>
      store
        .selectFrom("run")
        .select(["id", "stoppedAt", "revokedAt"])
        .where("stoppedAt", ">=", since ? new Date(since.getTime() - CLOCK_SKEW_MS).toISOString() : "")
        .where((where) =>
          where.or([where("revokedAt", "is not", null), where("stoppedAt", ">=", since?.toISOString() ?? "")]),
        )
        .execute(),

    /** The measured rows of the run's actions that are committed and not wholly undone, or that may be. */
    async committedRows(id: string): Promise<number> {
      const found = await store.selectFrom("run").select("committedRows").where("id", "=", id).executeTakeFirst();
      const { rows } = await store
        .selectFrom("action")
        .select(({ fn }) => fn.sum<number | null>("rowCount").as("rows"))
        .where("run", "=", id)
        .where("status", "in", ["partly-undone", "pending", "unknown"])
        .executeTakeFirstOrThrow();
      return (found?.committedRows ?? 0) + (rows ?? 0);
    },

    /** A run counts as stable until the monitor says otherwise. */
    async monitorState(id: string): Promise<MonitorState> {
      const found = await store.selectFrom("run").select("monitorState").where("id", "=", id).executeTakeFirst();
      return found?.monitorState ?? "stable";
    },

    /** False when it had that state already, so of two monitors that see one change only one reports it. */
    async setMonitorState(id: string, monitorState: MonitorState): Promise<boolean> {
      const { numUpdatedRows } = await store
        .updateTable("run")
        .set({ monitorState })
        .where("id", "=", id)
        .where("monitorState", "is distinct from", monitorState)
        .executeTakeFirstOrThrow();
      return numUpdatedRows > 0n;
    },
  };
}

// The databases that runs have created, and the sessions that gateways have opened in them.
import type { Store, Tables } from "../storage/tables.ts";

export type OwnDatabase = Omit<Tables["ownDatabase"], "names"> & { names: string[] };

const decode = (row?: Tables["ownDatabase"]): OwnDatabase | undefined =>
  row && { ...row, names: JSON.parse(row.names) };

export function ownDatabaseRecords(store: Store) {
  const all = store.selectFrom("ownDatabase").selectAll();
  return {
    async add(database: OwnDatabase): Promise<void> {
      const { server, oid } = database;
      // Whichever database had that OID before is gone.
      await store
        .deleteFrom("ownDatabase")
        .where((where) => where.and({ server, oid }))
        .execute();
      const row = { ...database, names: JSON.stringify(database.names) };
      await store.insertInto("ownDatabase").values(row).execute();
    },

    madeBy: async (action: string) => decode(await all.where("action", "=", action).executeTakeFirst()),

    withOid: async (server: string, oid: string) =>
      decode(await all.where((where) => where.and({ server, oid })).executeTakeFirst()),

    async addName({ action, names }: OwnDatabase, name: string): Promise<void> {
      const columns = { names: JSON.stringify([...new Set([...names, name])]) };
      await store.updateTable("ownDatabase").set(columns).where("action", "=", action).execute();
    },

    async addSession(action: string, backend: string): Promise<void> {
      const insert = store.insertInto("ownSession").values({ action, backend });
      await insert.onConflict((conflict) => conflict.doNothing()).execute();
    },

    async sessionsIn(action: string): Promise<string[]> {
      const rows = await store.selectFrom("ownSession").select("backend").where("action", "=", action).execute();
      return rows.map(({ backend }) => backend);
    },

    async remove(actions: string[]): Promise<void> {
      await store.deleteFrom("ownDatabase").where("action", "in", actions).execute();
    },
  };
}

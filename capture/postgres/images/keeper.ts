import { createHash } from "node:crypto";
import type { Keeper } from "../../keeper.ts";
import type { Connections } from "../connections.ts";
import type { ProtectedDatabase } from "../database.ts";
import { rowOf, rowsOf, run } from "../query.ts";

export function databaseKeeper(database: ProtectedDatabase, admin: Connections, isSample: boolean): Keeper {
  const { host, port, database: name } = database.backend;
  const hasTable = async () =>
    (await admin.use((client) => rowOf<{ found: boolean }>(client, "images/has-checkpoints"))).found;

  async function* everyRecord() {
    for (let cursor: string | null = null, more = true; more;) {
      const drained = await database.drain(cursor);
      yield drained;
      ({ cursor, more } = drained);
    }
  }

  return {
    name: "database",
    marks: {
      place: isSample ? null : `postgres://${host}:${port}/${name}`,
      async read(installation) {
        if (!(await hasTable())) return undefined;
        return (
          await admin.use((client) => rowsOf<{ mark: unknown }>(client, "images/read-checkpoint", installation))
        )[0]?.mark;
      },
      async write(installation, mark) {
        await admin.use((client) => run(client, "images/write-checkpoint", installation, JSON.stringify(mark)));
      },
    },

    async inventory(ledger, look) {
      const lost = new Set(await ledger.reconciliation.keptInDatabase());
      const [recorded, hash] = [[] as string[], createHash("sha256")];
      for await (const { actions } of everyRecord()) {
        for (const { id, status, images } of actions) {
          lost.delete(id);
          recorded.push(id);
          hash.update(JSON.stringify([id, status, images]));
        }
      }
      const exists = await database.isInstalled();
      if (exists && look === "read")
        hash.update((await admin.use((client) => rowOf<{ digest: string }>(client, "images/digest-images"))).digest);
      return { exists, lost: [...lost], damaged: [], recorded, imaged: [], digest: hash.digest("hex") };
    },

    /** From the start, since a cursor means nothing to a database that was put back. */
    async importRecords(ledger) {
      if (!(await database.isInstalled())) return;
      for await (const drained of everyRecord()) await ledger.absorb(database.name, drained);
    },
  };
}

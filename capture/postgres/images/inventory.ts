import { createHash } from "node:crypto";
import type { Depth, Inventory, Marks } from "../../resource.ts";
import type { Connections } from "../connections.ts";
import { installedSchema } from "../install/install.ts";
import type { Names } from "../names.ts";
import { rowOf, rowsOf, run } from "../query.ts";
import { drainActions, type Drained } from "./drain.ts";

export const marksIn = (admin: Connections, place: string | null): Marks => ({
  place,
  read: (installation) =>
    admin.use(async (client) => {
      if (!(await rowOf<{ found: boolean }>(client, "images/has-checkpoints")).found) return undefined;
      return (await rowsOf<{ mark: unknown }>(client, "images/read-checkpoint", installation))[0]?.mark;
    }),
  async write(installation, mark) {
    await admin.use((client) => run(client, "images/write-checkpoint", installation, JSON.stringify(mark)));
  },
});

/** From the start, since a cursor means nothing to a database that was put back. */
export async function* everyRecord(admin: Connections, names: Names): AsyncGenerator<Drained> {
  for (let cursor: string | null = null, more = (await admin.use(installedSchema)) !== undefined; more;) {
    const drained: Drained = await admin.use((client) => drainActions(client, names, cursor));
    yield drained;
    ({ cursor, more } = drained);
  }
}

/** `expected` are the actions whose images the ledger believes to be there. */
export async function inventoryOf(
  admin: Connections,
  names: Names,
  expected: string[],
  depth: Depth,
): Promise<Inventory> {
  const [lost, recorded, hash] = [new Set(expected), [] as string[], createHash("sha256")];
  for await (const { actions } of everyRecord(admin, names)) {
    for (const { id, status, images } of actions) {
      lost.delete(id);
      recorded.push(id);
      hash.update(JSON.stringify([id, status, images]));
    }
  }
  const exists = (await admin.use(installedSchema)) !== undefined;
  if (exists && depth === "content")
    hash.update((await admin.use((client) => rowOf<{ digest: string }>(client, "images/digest-images"))).digest);
  return { exists, lost: [...lost], damaged: [], recorded, imaged: [], digest: hash.digest("hex") };
}

import type { Connections } from "../connections.ts";
import { installedSchema } from "../install/install.ts";
import { rowOf } from "../query.ts";

/** Each differs once anyone has written. */
export interface WriteCounters {
  /** At once, but also after an undo was only planned. */
  snapshot: string;
  /** Within seconds. */
  counters: string;
}

export const writeCounters = ({ admin }: { admin: Connections }): Promise<WriteCounters> =>
  admin.use((client) => rowOf(client, "images/write-counters"));

/** When the next images are due to be erased. */
export async function nextExpiry({ admin }: { admin: Connections }): Promise<Date | null> {
  if ((await admin.use(installedSchema)) === undefined) return null;
  return (await admin.use((client) => rowOf<{ at: Date | null }>(client, "images/next-expiry"))).at;
}

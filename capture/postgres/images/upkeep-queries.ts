import type { ProtectedDatabase } from "../database.ts";
import { rowOf } from "../query.ts";

/** Each differs once anyone has written. */
export interface WriteCounters {
  /** At once, but also after an undo was only planned. */
  snapshot: string;
  /** Within seconds. */
  counters: string;
}

export const writeCounters = ({ admin }: ProtectedDatabase): Promise<WriteCounters> =>
  admin.use((client) => rowOf(client, "images/write-counters"));

/** When the next images are due to be erased. */
export async function nextExpiry(database: ProtectedDatabase): Promise<Date | null> {
  if (!(await database.isInstalled())) return null;
  return (await database.admin.use((client) => rowOf<{ at: Date | null }>(client, "images/next-expiry"))).at;
}

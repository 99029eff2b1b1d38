import type { ProtectedDatabase } from "./database.ts";
import { rowOf } from "./query.ts";

/** Each differs once anyone has written. */
export interface SignsOfWrites {
  /** At once, but also after an undo was only planned. */
  snapshot: string;
  /** Within seconds. */
  counters: string;
}

export const signsOfWrites = ({ admin }: ProtectedDatabase): Promise<SignsOfWrites> =>
  admin.use((client) => rowOf(client, "signs-of-writes"));

/** When the next images are due to be erased. */
export async function nextExpiry(database: ProtectedDatabase): Promise<Date | null> {
  if (!(await database.isInstalled())) return null;
  return (await database.admin.use((client) => rowOf<{ at: Date | null }>(client, "next-expiry"))).at;
}

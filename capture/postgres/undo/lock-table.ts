// Postgres has one table of locks for all sessions. Once that is full, the application's own statements fail.
import type pg from "pg";
import { attempt, rowOf, rowsOf } from "../query.ts";

/** What any undo holds: its workspace, Belay's tables and the catalogs. */
const OWN_LOCKS = 80;
/** So few are taken whatever others hold. The table can grow a little beyond its size. */
const LEAST_ROOM = 64;

/** For a table that is gone, and that the undo makes again. */
export const LOCKS_OF_A_TABLE = 6;

/** How many of the user's objects one transaction may lock, if it would like to lock `wanted`. */
export async function lockRoom(client: pg.Client, wanted: number): Promise<number> {
  if (wanted <= LEAST_ROOM) return LEAST_ROOM;
  const { free } = await rowOf<{ free: number }>(client, "undo/free-locks");
  return Math.max(free - OWN_LOCKS, LEAST_ROOM);
}

export async function holdsMoreThan(client: pg.Client, room: number): Promise<boolean> {
  const { held } = await rowOf<{ held: number }>(client, "undo/held-locks");
  return held > room + OWN_LOCKS;
}

/** As `attempt`, for work that only reads. It lets go of the locks that the work took. */
export const glance = <Result>(client: pg.Client, work: () => Promise<Result>): Promise<Result | pg.DatabaseError> =>
  attempt(client, async () => {
    const result = await work();
    await client.query("rollback to attempt");
    return result;
  });

/** A layout that the chosen actions wrote in. */
export interface Written {
  layout: string;
  /** Null where the table is gone. */
  oid: number | null;
  /** The relations that writing to it locks. */
  locked: number[];
}

export const writtenTables = (client: pg.Client): Promise<Written[]> => rowsOf(client, "undo/written-tables");

// What the server shows of a database, and whether that agrees with what the ledger says the run did there.
// Any session that Belay did not open counts as use, and so does doubt: statistics that were reset, a pooled backend older
// than the agent's login, a CREATE whose answer was lost. A background worker's session is seen only while it is open.
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { sqlFiles } from "../../base/sql-file.ts";
import { counted } from "../../base/text.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { OwnDatabase } from "../../ledger/runs/own-databases.ts";

export const queryText = sqlFiles(new URL("sql/", import.meta.url));

export interface Seen extends Pick<OwnDatabase, "server" | "oid" | "xid" | "owner" | "epoch"> {
  name: string;
  isCounting: boolean;
  isHalfDropped: boolean;
  /** All that it has ever had, by pg_stat_database. */
  sessions: number;
  /** Those that are open. */
  backends: string[];
}

/** A login of the run's own shows on the server a moment before it does in the ledger. */
const LOOKS = 4;
const LOOK_PAUSE_MS = 100;

async function look(client: pg.Client, name: string | null, oid: string | null) {
  const { rows } = await client.query<Seen | { server: string; oid: null }>(queryText("database"), [name, oid]);
  return rows[0]!;
}

export async function lookByName(client: pg.Client, name: string): Promise<Seen | undefined> {
  const seen = await look(client, name, null);
  return seen.oid === null ? undefined : seen;
}

/** Undefined once it is gone. On another cluster its OID means nothing, so a namesake is given for a person to judge. */
export async function lookFor(client: pg.Client, own: OwnDatabase): Promise<Seen | undefined> {
  const seen = await look(client, null, own.oid);
  if (seen.server === own.server) return seen.oid === null ? undefined : seen;
  for (const name of own.names) {
    const namesake = await lookByName(client, name);
    if (namesake) return namesake;
  }
  return undefined;
}

/** A DROP goes by name, and would wait for the rename and then take whichever database has the name. */
const isRenaming = async (client: pg.Client, oid: string): Promise<boolean> =>
  (await client.query(queryText("is-renaming"), [oid])).rows.length > 0;

/** Why it no longer is the database that the run made, if that is so. */
export function takenOver(own: OwnDatabase, seen: Seen): string | undefined {
  if (seen.server !== own.server || seen.oid !== own.oid) return "it is on another server than the one it was made on";
  if (!own.names.includes(seen.name)) return `someone else has renamed it to ${seen.name}`;
  // A server that was restored to an earlier time gives its OIDs out again. An ALTER changes the xid too.
  if (seen.epoch !== own.epoch && seen.xid !== own.xid) return "it may be another database with the same OID";
  return seen.owner === own.owner ? undefined : "it has been given another owner";
}

function othersUse(own: OwnDatabase, seen: Seen, ownBackends: string[]): string | undefined {
  // A drop has begun, after which nothing in it can be read again.
  if (seen.isHalfDropped) return undefined;
  if (seen.backends.some((backend) => !ownBackends.includes(backend))) return "someone else is connected to it";
  const others = seen.sessions - ownBackends.length;
  if (!seen.isCounting || seen.epoch !== own.epoch || others < 0)
    return "the server's statistics were reset or are off, so it is not known who has used it";
  return others > 0 ? `someone else has used it, in ${counted(others, "session")}` : undefined;
}

/** Why it may hold someone else's work. Undefined only if it is certain that it does not, or that it is gone. */
export async function doubtAbout(client: pg.Client, ledger: Ledger, own: OwnDatabase): Promise<string | undefined> {
  for (let looks = 1; ; looks++) {
    // In this order, so that a login in between cannot make up for someone else's.
    const ownBackends = await ledger.ownDatabases.sessionsIn(own.action);
    const renaming = (await isRenaming(client, own.oid)) ? "it is being renamed or dropped" : undefined;
    const seen = await lookFor(client, own);
    const lost = seen && takenOver(own, seen);
    if (!seen || lost) return lost;
    const doubt = renaming ?? othersUse(own, seen, ownBackends);
    if (!doubt || looks === LOOKS) return doubt;
    await sleep(LOOK_PAUSE_MS);
  }
}

export const useCounter = async (client: pg.Client, { oid }: OwnDatabase): Promise<string> =>
  (await client.query<{ counter: string }>(queryText("use-counter"), [oid])).rows[0]!.counter;

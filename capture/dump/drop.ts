import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Refused } from "../../base/errors.ts";
import { counted } from "../../base/text.ts";
import { takeFingerprint } from "./fingerprint.ts";
import { lookUp } from "./properties.ts";
import { countOf, type Server } from "./server.ts";

/** A session that has just ended takes a moment to go. */
const LOOKS = 20;
const LOOK_PAUSE_MS = 100;

export const dropStatement = (name: string): string => `DROP DATABASE ${pg.escapeIdentifier(name)}`;
const dropLabel = (oid: string): string => `belay drops ${oid}`;

export const allowConnections = (client: pg.Client, name: string, allowed: boolean) =>
  client.query(`alter database ${pg.escapeIdentifier(name)} allow_connections ${allowed}`);

export async function waitUntilAlone(client: pg.Client, name: string, oid: string, pid: number): Promise<void> {
  for (let look = 1; ; look++) {
    // In this order, since a backend goes from the first to the second.
    const arriving = await countOf(client, "arriving", oid, pid);
    const others = Math.max(arriving, await countOf(client, "sessions", oid, pid));
    if (others === 0) return;
    if (look === LOOKS) throw new Refused(`Database ${name} is in use by ${counted(others, "session")}.`);
    await sleep(LOOK_PAUSE_MS);
  }
}

/**
 * Drops it only if its fingerprint is `exact`. That is taken once it admits nobody and has no other session, so no
 * write can fall between the look and the drop.
 */
export async function dropUnchanged(server: Server, name: string, exact: string): Promise<void> {
  const listed = await server.outside((client) => lookUp(client, name));
  if (!listed) throw new Refused(`There is no database ${name}.`);
  const { oid } = listed;
  await server.outside(async (outer) => {
    let closed = false;
    try {
      await server.inside(name, async (inner) => {
        await allowConnections(outer, name, false);
        closed = true;
        const { rows } = await inner.query<{ pid: number }>("select pg_backend_pid() as pid");
        await waitUntilAlone(outer, name, oid, rows[0]?.pid ?? 0);
        if ((await takeFingerprint(inner, name)).exact !== exact)
          throw new Refused(`Database ${name} has changed since it was dumped.`);
      });
      const now = await lookUp(outer, name);
      const objection = now?.oid === oid ? now.objections[0] : "another has taken its name";
      if (objection) throw new Refused(`Database ${name} was not dropped: ${objection}.`);
      await outer.query(dropStatement(name));
    } catch (error) {
      // If this fails too, whoever settles the drop opens it.
      if (closed) await allowConnections(outer, name, true).catch(() => {});
      throw error;
    }
  }, dropLabel(oid));
}

/** Tells how a drop ended, and mends what a kill left: a database that is closed, or half gone. */
export function settleDrop(server: Server, name: string, oid: string): Promise<"dropped" | "kept" | "under way"> {
  return server.outside(async (client) => {
    for (let look = 1; (await countOf(client, "at-work", dropLabel(oid))) > 0; look++) {
      if (look === LOOKS) return "under way";
      await sleep(LOOK_PAUSE_MS);
    }
    const { rows } = await client.query("select from pg_database where oid = $1", [oid]);
    if (rows.length === 0) return "dropped";
    const listed = await lookUp(client, name);
    if (listed?.oid !== oid || listed.isOpen) return "kept";
    await (listed.isHalfDropped ? client.query(dropStatement(name)) : allowConnections(client, name, true));
    return listed.isHalfDropped ? "dropped" : "kept";
  });
}

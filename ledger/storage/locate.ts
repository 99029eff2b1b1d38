import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { anchorFile, writeAnchor } from "../chain/anchor.ts";
import { headOf } from "../chain/chain.ts";
import { beginMembership, membershipFile, readMembership } from "./membership.ts";
import type { Home } from "./residence.ts";
import { openSqlite } from "./sqlite.ts";
import type { Storage } from "./storage.ts";

export const ledgerFile = (home: string): string => join(home, "ledger.sqlite");

export const homeNamed = (id: string, home: string): Home => ({ id, place: `${home} on ${hostname()}` });

/** A hook that keeps to SQLite does not load the Postgres client. */
export async function openShared(home: string, url: string): Promise<Storage> {
  const { openPostgres } = await import("./postgres/open.ts");
  return openPostgres(url, anchorFile(membershipFile(home)));
}

/** A home keeps to one ledger: on a second, its revocations and spent approvals would be forgotten. */
export async function openStorage(home: string, url: string | undefined): Promise<Storage & { home?: Home }> {
  let membership = readMembership(home);
  if (membership?.isMoving)
    throw new UsageError(
      `The ledger of ${home} is being moved to Postgres. If that was interrupted, run "belay ledger migrate" again.`,
    );
  if (url === undefined) {
    if (membership)
      throw new UsageError(`The ledger of ${home} is in Postgres. Set BELAY_LEDGER_URL, or use another BELAY_HOME.`);
    return openSqlite(ledgerFile(home));
  }
  if (!membership && existsSync(ledgerFile(home)))
    throw new UsageError(
      `BELAY_LEDGER_URL is set, but ${home} has a ledger of its own. Move it with "belay ledger migrate", or use another BELAY_HOME.`,
    );

  const storage = await openShared(home, url);
  try {
    if (!membership) writeAnchor(storage.anchor, await headOf(storage.store));
    membership ??= beginMembership(home);
    return { ...storage, home: homeNamed(membership.id, home) };
  } catch (error) {
    await storage.close();
    throw error;
  }
}

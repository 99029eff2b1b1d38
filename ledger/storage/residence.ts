import { sql, type SqlBool } from "kysely";
import type { Store } from "./tables.ts";

/** One of the homes on a shared ledger. A ledger in SQLite has only its own, and passes undefined. */
export interface Home {
  id: string;
  /** For a person. */
  place: string;
}

/** Ties an action or a manifest to the home that has its images. No other settles, undoes or prunes it. */
export async function reside(transaction: Store, home: Home | undefined, subject: string): Promise<void> {
  if (!home) return;
  await transaction
    .insertInto("residence")
    .values({ subject, home: home.id, place: home.place })
    .onConflict((conflict) => conflict.column("subject").doNothing())
    .execute();
}

/** Where the home that `column` is tied to is, unless that is this one. */
export const placeElsewhere = (home: Home | undefined, column: string) =>
  home
    ? sql<string | null>`(select place from residence where subject = ${sql.ref(column)} and home <> ${home.id})`
    : sql<null>`null`;

export const isHere = (home: Home | undefined, column: string) => sql<SqlBool>`${placeElsewhere(home, column)} is null`;

/** `shared` are the ids of the resources that any gateway can reach. */
export const needsHome = (parts: readonly { resource?: string }[], shared: readonly string[]): boolean =>
  parts.some(({ resource = "" }) => !shared.includes(resource));

/** For a ledger that only this home has used so far. */
export async function resideAll(transaction: Store, home: Home, shared: readonly string[]): Promise<void> {
  const actions = transaction
    .selectFrom("journalAction")
    .select(["action", sql.val(home.id).as("home"), sql.val(home.place).as("place")])
    .where("kind", "not in", shared)
    .where("action", "not in", transaction.selectFrom("residence").select("subject"));
  await transaction.insertInto("residence").columns(["subject", "home", "place"]).expression(actions).execute();
  const open = transaction
    .selectFrom("manifest")
    .select(["id", "parts"])
    .where("status", "in", ["prepared", "committing"]);
  for (const { id, parts } of await open.execute())
    if (needsHome(JSON.parse(parts).parts, shared)) await reside(transaction, home, id);
}

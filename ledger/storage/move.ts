import { copyFileSync, existsSync, rmSync } from "node:fs";
import { sql } from "kysely";
import { Failure, Refused, UsageError } from "../../base/errors.ts";
import { appendEntry, digestOf, headOf } from "../chain/chain.ts";
import { type Page, pagesOf, replaceTables, TABLE_NAMES } from "./copy.ts";
import { homeNamed, ledgerFile, openShared } from "./locate.ts";
import { beginMembership, membershipFile, readMembership, writeMembership } from "./membership.ts";
import { type Home, resideAll } from "./residence.ts";
import { openSqlite } from "./sqlite.ts";
import type { Storage } from "./storage.ts";
import type { Store } from "./tables.ts";

const KIND = "migration";

/** A process that has the old file open already must not go on writing to it. */
async function setRetired(store: Store, isRetired: boolean): Promise<void> {
  await store.transaction().execute(async (transaction) => {
    for (const table of [...TABLE_NAMES, "lease"]) {
      for (const event of ["insert", "update", "delete"]) {
        const name = sql.id(`retired_${table}_${event}`);
        const create = sql`create trigger if not exists ${name} before ${sql.raw(event)} on ${sql.table(table)}
          begin select raise(abort, 'this ledger has moved to Postgres: start again with BELAY_LEDGER_URL'); end`;
        await (isRetired ? create : sql`drop trigger if exists ${name}`).execute(transaction);
      }
    }
  });
}

/** The stores order rows and columns differently, so the rows' digests are summed. */
async function fingerprintOf(pages: AsyncIterable<Page>): Promise<bigint> {
  let sum = 0n;
  for await (const { table, rows } of pages)
    for (const row of rows) sum += BigInt(`0x${digestOf(table + JSON.stringify(row, Object.keys(row).toSorted()))}`);
  return sum;
}

async function contentOf(target: Store, { id }: Home): Promise<"nothing" | "ours" | "another"> {
  const arrival = target.selectFrom("entry").select("seq").where("subject", "=", id).where("kind", "=", KIND);
  if (await arrival.executeTakeFirst()) return "ours";
  const run = await target.selectFrom("run").select("id").limit(1).executeTakeFirst();
  return run || (await headOf(target)).seq > 0 ? "another" : "nothing";
}

const occupied = () =>
  new Refused(
    "The database in BELAY_LEDGER_URL already holds another ledger, and two cannot be merged. Nothing was moved.",
  );

async function copy(source: Storage, target: Storage, home: Home, shared: readonly string[]): Promise<void> {
  const expected = await fingerprintOf(pagesOf(source.store));
  await target.store.transaction().execute(async (transaction) => {
    const content = await contentOf(transaction, home);
    if (content === "ours") return;
    if (content === "another") throw occupied();
    await replaceTables(target, transaction, pagesOf(source.store));
    if ((await fingerprintOf(pagesOf(transaction))) !== expected)
      throw new Failure('The copy differs from the ledger, so nothing was moved. "belay ledger verify" may say why.');
    await resideAll(transaction, home, shared);
    await appendEntry(transaction, { kind: KIND, subject: home.id, evidence: { from: "sqlite", to: "postgres" } });
  });
}

async function move(folder: string, source: Storage, target: Storage, shared: readonly string[]): Promise<void> {
  const earlier = readMembership(folder);
  const { id } = earlier ?? beginMembership(folder, true);
  const home = homeNamed(id, folder);
  try {
    if ((await contentOf(target.store, home)) === "another") throw occupied();
    await setRetired(source.store, true);
    // As it is, so that what the old anchor would have shown, the new one shows.
    if (existsSync(source.anchor)) copyFileSync(source.anchor, target.anchor);
    await copy(source, target, home, shared);
  } catch (error) {
    // The old ledger goes back into use only if it is certain that no copy exists. An earlier attempt may have made one elsewhere.
    const content = await target.store
      .transaction()
      .execute((turn) => contentOf(turn, home))
      .catch(() => "ours");
    if (!earlier && content !== "ours") {
      await setRetired(source.store, false);
      for (const file of [target.anchor, membershipFile(folder)]) rmSync(file, { force: true });
    }
    throw error;
  }
  writeMembership(folder, { id, isMoving: false });
}

/**
 * Moves a home's ledger from SQLite to Postgres. It can be interrupted and repeated. False if that was done before.
 * Its actions stay tied to this home, except those on the `shared` resources.
 */
export async function moveLedger(home: string, url: string, shared: readonly string[] = []): Promise<boolean> {
  if (readMembership(home)?.isMoving === false) return false;
  if (!existsSync(ledgerFile(home)))
    throw new UsageError(`There is no ledger in ${home}. Set BELAY_HOME to the gateway's home.`);
  const source = await openSqlite(ledgerFile(home));
  try {
    const target = await openShared(home, url);
    await move(home, source, target, shared).finally(target.close);
    return true;
  } finally {
    await source.close();
  }
}

import { randomInt } from "node:crypto";
import {
  CamelCasePlugin,
  HandleEmptyInListsPlugin,
  Kysely,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  replaceWithNoncontingentExpression,
  sql,
} from "kysely";
import { describeBackend, parseBackendUrl } from "../../../base/backend.ts";
import { connectClient, disconnectClient } from "../../../base/connect.ts";
import { Failure, messageOf, UsageError } from "../../../base/errors.ts";
import { readAnchor, writeAnchor } from "../../chain/anchor.ts";
import { GENESIS, type Head } from "../../chain/chain.ts";
import { migrationsIn } from "../migrations.ts";
import type { Storage } from "../storage.ts";
import type { Store } from "../tables.ts";
import { serialDriver } from "./driver.ts";
import { Pool } from "./pool.ts";
import { query, Session } from "./session.ts";
import { postgresSignals } from "./signals.ts";

const MIGRATIONS = new URL("sql/", import.meta.url);
const LONGEST_MIGRATION_MS = 3600e3;

const serverOf = (url: string) => parseBackendUrl(url, "BELAY_LEDGER_URL");

const withinReach = () =>
  new UsageError(
    "BELAY_LEDGER_URL names a protected database, where agents could reach the ledger. Give it a database of its own.",
  );

/** Undefined if the database holds no ledger. */
async function versionIn(session: Session): Promise<number | undefined> {
  const [found] = (await session.run<{ encoding: string; isProtected: boolean; isInstalled: boolean }>(query("survey")))
    .rows;
  if (found?.isProtected) throw withinReach();
  if (found?.encoding !== "UTF8")
    throw new Error(`its database is encoded in ${found?.encoding}, and has to be in UTF8`);
  return found.isInstalled
    ? (await session.run<{ number: number }>("select number from version")).rows[0]?.number
    : undefined;
}

async function migrate(session: Session): Promise<void> {
  const migrations = migrationsIn(MIGRATIONS);
  if ((await versionIn(session)) === migrations.latest) return;
  await session.run(query("begin-writing"));
  const version = await versionIn(session);
  if (version === undefined) await session.run(query("install"));
  for (const migration of migrations.after(version ?? 0)) await session.run(migration, [], LONGEST_MIGRATION_MS);
  await session.run("update version set number = $1", [migrations.latest]);
  await session.run("commit");
}

const withWords: Storage["withWords"] = (actions, words) => ({
  query: actions.where(sql<boolean>`action_words(statements, detail) @> action_words(${words.join(" ")}, null)`),
  position: sql`action.position`,
});

/** Each home has an anchor of its own, which follows the whole chain whenever that home writes. */
async function advanceAnchor(session: Session, file: string): Promise<void> {
  try {
    const anchor = readAnchor(file);
    if (!anchor) return;
    const [head] = (await session.run<Head & { anchored: string | null }>(query("head-after"), [anchor.seq])).rows;
    // An anchor that the table contradicts is evidence, which later entries must not wipe out.
    if (head && head.seq > anchor.seq && (head.anchored ?? GENESIS.hash) === anchor.hash) writeAnchor(file, head);
  } catch (error) {
    // The commit stands, so its caller must not be told that it failed. The next one tries again.
    process.emitWarning(`Could not move the ledger's anchor ${file}: ${messageOf(error)}`);
  }
}

async function refill(transaction: Store, tables: readonly string[], fill: () => Promise<void>): Promise<void> {
  // The rows may come from a slow source.
  await sql`set local idle_in_transaction_session_timeout = '10min'`.execute(transaction);
  await sql`truncate ${sql.join(tables.map((table) => sql.table(table)))}`.execute(transaction);
  await fill();
  await sql.raw(query("restart-identities")).execute(transaction);
}

export async function openPostgres(url: string, anchor: string): Promise<Storage> {
  const pool = new Pool(serverOf(url));
  await pool.use("writer", migrate).catch(async (error: unknown) => {
    await pool.close();
    if (error instanceof Failure) throw error;
    throw new Failure(`Cannot open the ledger in ${describeBackend(pool.backend)}: ${messageOf(error)}.`);
  });
  const store: Store = new Kysely({
    dialect: {
      createDriver: () => serialDriver(pool, (session) => advanceAnchor(session, anchor)),
      createAdapter: () => new PostgresAdapter(),
      createQueryCompiler: () => new PostgresQueryCompiler(),
      createIntrospector: (database) => new PostgresIntrospector(database),
    },
    plugins: [new CamelCasePlugin(), new HandleEmptyInListsPlugin({ strategy: replaceWithNoncontingentExpression })],
  });
  const signals = postgresSignals(pool);
  async function close(): Promise<void> {
    await signals.close();
    await store.destroy();
    await pool.close();
  }
  // Autovacuum frees the space. The server's log and backups are beyond Belay's reach.
  return { store, anchor, isShared: true, signals, refill, withWords, async scrub() {}, close };
}

export async function holdsLedger(url: string): Promise<boolean> {
  const session = await Session.open(serverOf(url));
  return (await versionIn(session).finally(() => session.close())) !== undefined;
}

/**
 * Two URLs can spell one database in many ways, but an advisory lock is seen in its own database alone.
 * Gives a name for the backend that does not depend on its URL.
 */
export async function assertApart(url: string, backendUrl: string): Promise<string> {
  const key = [randomInt(2 ** 47)];
  const session = await Session.open(serverOf(url));
  try {
    await session.run("select pg_advisory_lock($1)", key);
    const client = await connectClient(parseBackendUrl(backendUrl, "BELAY_BACKEND_URL"), "belay");
    const { rows } = await client.query(query("look-from-backend"), key).finally(() => disconnectClient(client));
    if (!rows[0].isApart) throw withinReach();
    return rows[0].identity;
  } finally {
    await session.close();
  }
}

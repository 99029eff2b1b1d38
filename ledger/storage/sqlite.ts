import { chmodSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import {
  CamelCasePlugin,
  CompiledQuery,
  Kysely,
  SqliteDialect,
  SqliteDriver,
  sql,
  type DatabaseConnection,
  type TransactionSettings,
} from "kysely";
import { Failure, messageOf } from "../../base/errors.ts";
import { sqlFiles } from "../../base/sql-file.ts";
import { anchorFile, keepAnchor } from "../chain/anchor.ts";
import { migrationsIn } from "./migrations.ts";
import type { Storage } from "./storage.ts";
import type { Store } from "./tables.ts";

const MIGRATIONS = new URL("sql/", import.meta.url);
const query = sqlFiles(new URL("queries/", import.meta.url));
const BUSY_MS = 15_000;

/** A transaction that reads before it writes fails at once if another process wrote in between. This one waits. */
class ImmediateDriver extends SqliteDriver {
  constructor(
    database: Database.Database,
    private readonly afterCommit: () => void,
  ) {
    super({ database });
  }

  override async beginTransaction(connection: DatabaseConnection, settings?: TransactionSettings): Promise<void> {
    await connection.executeQuery(
      CompiledQuery.raw(settings?.accessMode === "read only" ? "begin" : "begin immediate"),
    );
  }

  override async commitTransaction(connection: DatabaseConnection): Promise<void> {
    await super.commitTransaction(connection);
    this.afterCommit();
  }
}

/** SQLite does not wait for the lock that this needs, and several processes may find a new file at once. */
async function enterWalMode(database: Database.Database): Promise<void> {
  for (const deadline = Date.now() + BUSY_MS; ; await sleep(10)) {
    try {
      database.pragma("journal_mode = wal");
      return;
    } catch (error) {
      if (!(error instanceof Database.SqliteError && error.code === "SQLITE_BUSY") || Date.now() > deadline)
        throw error;
    }
  }
}

function migrate(database: Database.Database): void {
  const migrations = migrationsIn(MIGRATIONS);
  const version = () => Number(database.pragma("user_version", { simple: true }));
  if (version() === migrations.latest) return;
  const applyMissing = database.transaction(() => {
    for (const migration of migrations.after(version())) database.exec(migration);
    database.pragma(`user_version = ${migrations.latest}`);
  });
  applyMissing.immediate();
}

async function connect(file: string): Promise<Database.Database> {
  const database = new Database(file, { timeout: BUSY_MS });
  try {
    // SQLite gives the WAL the mode of the main file.
    chmodSync(file, 0o600);
    await enterWalMode(database);
    database.pragma("secure_delete = on");
    // An intent or a spent approval has to outlive a power cut.
    database.pragma("synchronous = full");
    migrate(database);
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

async function refill(transaction: Store, tables: readonly string[], fill: () => Promise<void>): Promise<void> {
  const guards = await sql.raw<{ name: string; sql: string }>(query("entry-triggers")).execute(transaction);
  for (const { name } of guards.rows) await sql`drop trigger ${sql.id(name)}`.execute(transaction);
  for (const table of tables.toReversed()) await sql`delete from ${sql.table(table)}`.execute(transaction);
  for (const guard of guards.rows) await sql.raw(guard.sql).execute(transaction);
  await fill();
}

/** The plus keeps SQLite from starting with the actions, and asking the index about each. */
const withWords: Storage["withWords"] = (actions, words) => ({
  query: actions
    .innerJoin(sql`action_search`.as("found"), (join) => join.on(sql<boolean>`action.position = +found.rowid`))
    .where(sql<boolean>`found.action_search match ${words.map((word) => `"${word}"`).join(" ")}`) as typeof actions,
  position: sql`found.rowid`,
});

/** Node's own advice after a change of version, "npm rebuild", does nothing in the user's folder. */
function causeOf(error: unknown): string {
  const message = messageOf(error);
  if (!message.includes("NODE_MODULE_VERSION")) return message;
  const folder = dirname(createRequire(import.meta.url).resolve("better-sqlite3/package.json"));
  return `Belay was installed under another version of Node than this ${process.version}. Install it again, or run "npm run install" in ${folder}`;
}

export async function openSqlite(file: string): Promise<Storage> {
  const database = await connect(file).catch((error: unknown) => {
    throw new Failure(`Cannot open the ledger ${file}: ${causeOf(error)}.`);
  });
  const dialect = new SqliteDialect({ database });
  dialect.createDriver = () => new ImmediateDriver(database, keepAnchor(database, anchorFile(file)));
  const store: Store = new Kysely({ dialect, plugins: [new CamelCasePlugin()] });
  // Until then the old pages stay in the write-ahead log.
  const scrub = () => sql`pragma wal_checkpoint(truncate)`.execute(store);
  // Kysely closes only a database that it has used.
  const close = () => store.destroy().then(() => void database.close());
  return { store, anchor: anchorFile(file), isShared: false, refill, withWords, scrub, close };
}

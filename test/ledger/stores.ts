import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { newId } from "../../base/ids.ts";
import { openLedger } from "../../ledger/ledger.ts";
import type { Action } from "../../ledger/actions/records.ts";
import { createDatabase, type TestDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/folder.ts";

export const AT = "2030-01-01T00:00:00.000Z";

export const action = (run, { rows = 1, ...more }: Partial<Action> & { rows?: number } = {}): Action => ({
  id: newId("act"),
  run,
  entry: "sql",
  at: AT,
  status: "committed",
  statements: ["delete from orders where id = 1"],
  effects: [{ tool: "sql", op: "delete", subject: "table public.orders", rows }],
  hazards: [],
  proof: null,
  images: "kept",
  approval: null,
  band: "automatic",
  score: 100,
  reasons: [],
  verdict: "allow",
  grounds: [],
  rules: [],
  ...more,
});

export async function opened(home: string, url?: string) {
  const ledger = await openLedger(home, url);
  onTestFinished(() => ledger.close());
  return ledger;
}

/** A place for a new ledger. `direct` runs one statement behind Belay's back. */
function placeAt(home: string, url: string | undefined, direct: (sql: string) => Promise<Record<string, never>[]>) {
  const ledgerModule = new URL("../../dist/ledger/ledger.js", import.meta.url).href;
  const opening = `const ledger = await (await import("${ledgerModule}")).openLedger(...process.argv.slice(1));`;
  return {
    home,
    url,
    direct,
    env: { BELAY_HOME: home, ...(url && { BELAY_LEDGER_URL: url }) },
    anchor: join(home, url ? "ledger.shared.head" : "ledger.sqlite.head"),
    open: () => opened(home, url),
    inAnotherProcess: (script) =>
      promisify(execFile)(process.execPath, [
        "--input-type=module",
        "-e",
        `${opening} ${script}; await ledger.close()`,
        home,
        ...(url ? [url] : []),
      ]),
  };
}

async function inSqlite() {
  const home = scratchFolder();
  return placeAt(home, undefined, async (sql) => {
    const file = new Database(join(home, "ledger.sqlite"));
    try {
      const statement = file.prepare<[], never>(sql);
      return statement.reader ? statement.all() : (statement.run(), []);
    } finally {
      file.close();
    }
  });
}

/** The tests of a file take turns in one database. */
export function bothStores() {
  let database: TestDatabase;
  beforeAll(async () => void (database = await createDatabase("set search_path = belay_ledger")));
  afterAll(() => database[Symbol.asyncDispose]());
  async function inPostgres() {
    await database.query("drop schema if exists belay_ledger cascade");
    return placeAt(scratchFolder(), database.url, (sql) => database.query(sql));
  }
  return [
    { store: "SQLite", place: inSqlite },
    { store: "Postgres", place: inPostgres },
  ] as const;
}

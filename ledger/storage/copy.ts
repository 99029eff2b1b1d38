import { sql } from "kysely";
import { sqlFiles } from "../../base/sql-file.ts";
import { sealOf } from "../actions/action-entries.ts";
import { appendEntries } from "../chain/chain.ts";
import { type Home, resideAll } from "./residence.ts";
import type { Storage } from "./storage.ts";
import { chunks, type Store, type Tables } from "./tables.ts";

export type TableName = Exclude<keyof Tables, "lease" | "notification">;
export type Row = Record<string, string | number | null>;

/** Plain JSON, and the same from either store. */
export interface Page {
  table: TableName;
  rows: Row[];
}

const PAGE = 500;
const query = sqlFiles(new URL("queries/", import.meta.url));

/**
 * Each table's key. A table comes after those that it refers to. Leases end with their holders, and a restore must not
 * send old notifications again, so neither is copied.
 */
const KEYS: Record<TableName, string[]> = {
  run: ["id"],
  action: ["position"],
  entry: ["seq"],
  approval: ["id"],
  signature: ["approval", "keyId"],
  keyChange: ["position"],
  freeze: ["id"],
  standingGrant: ["id"],
  grantRequest: ["run", "name"],
  token: ["digest"],
  countdown: ["id"],
  cursor: ["resource"],
  journalAction: ["position"],
  journalChange: ["id"],
  journalAlias: ["kind", "target", "identity"],
  ownDatabase: ["action"],
  ownSession: ["action", "backend"],
  manifest: ["id"],
  machine: ["digest"],
  machineOperation: ["id"],
  machineStep: ["position"],
  residence: ["subject"],
  installation: ["id"],
  checkpoint: ["storeId"],
  fenceException: ["kind", "name"],
};

export const TABLE_NAMES = Object.keys(KEYS) as TableName[];

/** Consistent only if `transaction` is one. */
export async function* pagesOf(transaction: Store): AsyncGenerator<Page> {
  for (const table of TABLE_NAMES) {
    const key = sql.join(KEYS[table].map((column) => sql.ref(column)));
    for (let after = sql`true`; ;) {
      const page = sql<Row>`select * from ${sql.table(table)} where ${after} order by ${key} limit ${PAGE}`;
      const { rows } = await page.execute(transaction);
      const last = rows.at(-1);
      if (!last) break;
      after = sql`(${key}) > (${sql.join(KEYS[table].map((column) => last[column]))})`;
      yield { table, rows };
    }
  }
}

type Pages = AsyncIterable<Page> | Iterable<Page>;

export function replaceTables({ refill }: Storage, transaction: Store, pages: Pages): Promise<void> {
  return refill(transaction, TABLE_NAMES, async () => {
    for await (const { table, rows } of pages) {
      if (!TABLE_NAMES.includes(table)) throw new Error(`the ledger has no table ${table}`);
      // The actions count themselves again as they arrive.
      const values = table === "run" ? rows.map((row) => ({ ...row, committedRows: 0 })) : rows;
      for (const batch of chunks(values)) await transaction.insertInto(table).values(batch).execute();
    }
  });
}

/** For actions that were copied without their text, so that the chain describes their rows again. */
export async function recordErasures(transaction: Store, actions: readonly string[]): Promise<void> {
  for (const ids of chunks(actions)) {
    const rows = await transaction.selectFrom("action").selectAll().where("id", "in", ids).execute();
    await appendEntries(
      transaction,
      rows.map((row) => ({ kind: "erasure", run: row.run, subject: row.id, evidence: sealOf(row) })),
    );
  }
}

/** For rows that were copied from a ledger of an earlier version, and lack what its later migrations fill in. */
export async function upgradeRows(transaction: Store, version: number): Promise<void> {
  if (version < 12) await sql.raw(query("name-resources")).execute(transaction);
}

export interface ImportOptions {
  /** The ids of the resources that are tied to no home. */
  shared?: readonly string[];
  finish?: (transaction: Store) => Promise<void>;
}

/** The whole ledger, out of and into either store. */
export function tableCopies(storage: Storage & { home?: Home }) {
  const { store, home } = storage;
  return {
    /** As of one moment, while other processes go on writing. Make no other call on this ledger until it has ended. */
    async *exportTables(): AsyncGenerator<Page> {
      const snapshot = await store.startTransaction().setAccessMode("read only").execute();
      try {
        yield* pagesOf(snapshot);
      } finally {
        await snapshot.rollback().execute();
      }
    },

    /** Replaces all that it holds, in one transaction which `finish` joins. The anchor stays as it is. */
    importTables: (pages: Pages, { shared = [], finish }: ImportOptions = {}): Promise<void> =>
      store.transaction().execute(async (transaction) => {
        await replaceTables(storage, transaction, pages);
        // Rows that come from SQLite name no home.
        if (home) await resideAll(transaction, home, shared);
        await finish?.(transaction);
      }),
  };
}

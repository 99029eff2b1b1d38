import type pg from "pg";
import { inTransaction, queryText, run } from "../query.ts";

/** Keeps the work's DDL from the user's event triggers. It runs in a transaction or savepoint that has yet to write. */
export async function asOwnDdl<Result>(client: pg.Client, work: () => Promise<Result>): Promise<Result> {
  await run(client, "install/begin-own-ddl");
  const result = await work();
  await run(client, "install/end-own-ddl");
  return result;
}

/** The same, in a transaction of its own. */
export async function runOwnDdl(client: pg.Client, statements: string): Promise<void> {
  if (statements) await inTransaction(client, () => asOwnDdl(client, () => client.query(statements)));
}

/** Puts the two files in where a routine or a script names them. */
export const withOwnDdlFiles = (sql: string): string =>
  sql.replaceAll(/\{((?:begin|end)-own-ddl)\}/g, (_, name: string) => queryText(`install/${name}`));

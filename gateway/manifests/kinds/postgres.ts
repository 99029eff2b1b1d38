import { z } from "zod";
import { configuredDatabases, MAIN_DATABASE, resourceOfDatabase } from "../../../base/database-settings.ts";
import { UsageError } from "../../../base/errors.ts";
import type { KindDefinition } from "../kind.ts";
import type { StatementSpec } from "./postgres/statements.ts";

const spec = z.strictObject({
  kind: z.literal("postgres"),
  database: z.string().toLowerCase().optional(),
  sql: z.string().regex(/^[^\0]+$/, "it must be a statement, without a NUL character"),
});

export const postgres: KindDefinition<StatementSpec> = {
  name: "postgres",
  entry: "sql",
  resource: ({ database = MAIN_DATABASE }) => resourceOfDatabase(database),
  spec,
  describe: ({ database, sql }) => (database ? `-- in database ${database}\n` : "") + sql.trim(),
  checkPlace({ database }, settings) {
    const names = settings.databases ? configuredDatabases(settings).map(({ name }) => name) : [MAIN_DATABASE];
    if (database === undefined ? names.length === 1 : names.includes(database)) return;
    throw new UsageError(
      `Say which database the statement is for, with --database or the effect's "database". The names are: ${names.join(", ")}.`,
    );
  },
  open: async (parts, { database }) => (await import("./postgres/statements.ts")).Statements.open(parts, database),
};

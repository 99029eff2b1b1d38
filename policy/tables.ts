import type { TableDefinitions } from "./schema.ts";
import { tablePatternSources } from "./table-pattern.ts";

/** An entry of the policy file's `tables`, for `belay.table_policy`. Its patterns are Postgres's regular expressions. */
export interface TableRule {
  name: string;
  schema?: string;
  role?: "log" | "data";
  stamps?: string[];
  replay?: boolean;
}

export const compileTables = (tables: TableDefinitions): TableRule[] =>
  Object.entries(tables).flatMap(([pattern, rule]) =>
    tablePatternSources(pattern).map((names) => ({ ...names, ...rule })),
  );

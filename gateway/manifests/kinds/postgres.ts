import { z } from "zod";
import type { KindDefinition } from "../kind.ts";

const spec = z.strictObject({
  kind: z.literal("postgres"),
  sql: z.string().regex(/^[^\0]+$/, "it must be a statement, without a NUL character"),
});

export type StatementSpec = z.output<typeof spec>;

export const postgres: KindDefinition<StatementSpec> = {
  name: "postgres",
  entry: "sql",
  spec,
  describe: ({ sql }) => sql.trim(),
  open: async (parts) => (await import("./postgres/statements.ts")).Statements.open(parts),
};

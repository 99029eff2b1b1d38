import { z } from "zod";
import type { KindDefinition } from "../kind.ts";
import type { StatementSpec } from "./postgres/statements.ts";

const spec = z.strictObject({
  kind: z.literal("postgres"),
  sql: z.string().regex(/^[^\0]+$/, "it must be a statement, without a NUL character"),
});

export const postgres: KindDefinition<StatementSpec> = {
  name: "postgres",
  entry: "sql",
  resource: "postgres",
  spec,
  describe: ({ sql }) => sql.trim(),
  open: async (parts) => (await import("./postgres/statements.ts")).Statements.open(parts),
};

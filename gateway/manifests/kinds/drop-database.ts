import { z } from "zod";
import type { Effect } from "../../../oracle/effect.ts";
import type { KindDefinition } from "../kind.ts";

const spec = z.strictObject({
  kind: z.literal("drop-database"),
  database: z.string().regex(/^[^\0]+$/, "it must be a database's name"),
});

export type DropSpec = z.output<typeof spec>;

export const dropEffect = (database: string): Effect => ({
  tool: "sql",
  op: "drop",
  subject: `database ${database}`,
  dropsData: true,
});

export const dropDatabase: KindDefinition<DropSpec> = {
  name: "drop-database",
  entry: "sql",
  spec,
  describe: ({ database }) => `DROP DATABASE "${database.replaceAll('"', '""')}"`,
  foresee: ({ database }) => [dropEffect(database)],
  adminWork: "it reads the whole database and runs its functions",
  async open(parts) {
    const { Drops } = await import("./postgres/drops.ts");
    return new Drops(parts.ledger, await parts.reachable("database"));
  },
};

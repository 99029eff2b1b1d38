import { z } from "zod";
import type { KindDefinition } from "../kind.ts";
import { dropEffect, type DropSpec } from "./postgres/drop-spec.ts";

const spec = z.strictObject({
  kind: z.literal("drop-database"),
  database: z.string().regex(/^[^\0]+$/, "it must be a database's name"),
});

export const dropDatabase: KindDefinition<DropSpec> = {
  name: "drop-database",
  entry: "sql",
  resource: "dump",
  spec,
  describe: ({ database }) => `DROP DATABASE "${database.replaceAll('"', '""')}"`,
  foresee: ({ database }) => [dropEffect(database)],
  adminWork: "it reads the whole database and runs its functions",
  async open(parts) {
    const { Drops } = await import("./postgres/drops.ts");
    return new Drops(await parts.reachable("database"));
  },
};

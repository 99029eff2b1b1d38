import { z } from "zod";
import { MAIN_DATABASE } from "../../../base/database-settings.ts";
import { UsageError } from "../../../base/errors.ts";
import type { KindDefinition } from "../kind.ts";
import { dropEffect, type DropSpec } from "./postgres/drop-spec.ts";

const spec = z.strictObject({
  kind: z.literal("drop-database"),
  database: z.string().regex(/^[^\0]+$/, "it must be a database's name"),
  server: z.string().toLowerCase().optional(),
});

export const dropDatabase: KindDefinition<DropSpec> = {
  name: "drop-database",
  entry: "sql",
  resource: () => "dump",
  spec,
  describe: ({ database }) => `DROP DATABASE "${database.replaceAll('"', '""')}"`,
  checkPlace({ server }, { databases }) {
    if (server === MAIN_DATABASE || (server === undefined && !databases)) return;
    throw new UsageError(
      `Belay dumps and drops databases on the main database's server alone. If that is the one you mean, add --database main, or "server": "main" in the effect.`,
    );
  },
  foresee: ({ database }) => [dropEffect(database)],
  adminWork: "it reads the whole database and runs its functions",
  async open(parts) {
    const { Drops } = await import("./postgres/drops.ts");
    return new Drops(await parts.reachable("database"));
  },
};

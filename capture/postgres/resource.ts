import type { ResourceType } from "../resource.ts";

/** Its instance is a `ProtectedDatabase`. */
export const postgres: ResourceType = {
  id: "postgres",
  entry: "sql",
  machine: { tool: "sql.commit", preset: "sql-commit" },
  store: { name: "database", setting: "BELAY_BACKEND_URL" },
  isShared: true,
  reportsGaps: true,
  open: ({ database }) => database,
};

import { MAIN_DATABASE, resourceOfDatabase, urlSettingOf } from "../../base/database-settings.ts";
import type { ResourceType } from "../resource.ts";

/** Its instance is a `ProtectedDatabase`. */
export const postgresNamed = (name: string): ResourceType => ({
  id: resourceOfDatabase(name),
  entry: "sql",
  machine: { tool: "sql.commit", preset: "sql-commit" },
  store: { name: name === MAIN_DATABASE ? "database" : `database-${name}`, setting: urlSettingOf(name) },
  isShared: true,
  reportsGaps: true,
});

export const postgres = postgresNamed(MAIN_DATABASE);

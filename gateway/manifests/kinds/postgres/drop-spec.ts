import type { Effect } from "../../../../oracle/effect.ts";

export interface DropSpec {
  kind: "drop-database";
  database: string;
}

export const dropEffect = (database: string): Effect => ({
  tool: "sql",
  op: "drop",
  subject: `database ${database}`,
  dropsData: true,
});

import type { Effect } from "../../../../oracle/effect.ts";

export interface DropSpec {
  kind: "drop-database";
  database: string;
  /** The protected database whose server it is on, as the settings name it. */
  server?: string;
}

export const dropEffect = (database: string): Effect => ({
  tool: "sql",
  op: "drop",
  subject: `database ${database}`,
  dropsData: true,
});

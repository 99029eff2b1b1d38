// What the agent aimed at is shown before what its triggers and cascades added, such as an audit log's rows.
import type { Effect } from "../oracle/effect.ts";

export const directFirst = (effects: Effect[]): Effect[] =>
  effects.toSorted((a, b) => Number(!!a.indirect) - Number(!!b.indirect));

export function directRowsFirst<Row extends { table: string }>(rows: Row[], effects: Effect[]): Row[] {
  const aimedAt = new Set(
    effects.flatMap(({ table, indirect }) => (table && !indirect ? `${table.schema}.${table.name}` : [])),
  );
  return rows.toSorted((a, b) => Number(aimedAt.has(b.table)) - Number(aimedAt.has(a.table)));
}

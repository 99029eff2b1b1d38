import type { Effect, TableName } from "../../../oracle/effect.ts";

/** What one step of a transaction did to one table, counted from its images. */
export interface Change extends TableName {
  step: number;
  table: number;
  /** Null when the table was gone before its columns could be noted. */
  layout: string | null;
  parents: TableName[];
  inserted: number;
  updated: number;
  deleted: number;
  /** Null unless the table was truncated. */
  truncated: number | null;
  /** Truncated without its rows being saved. */
  incomplete: boolean;
  bytes: number;
  /** The columns that the step changed only by adding or subtracting. */
  deltas?: string[];
  /** That holds for what its triggers wrote too. Without this, their writes count as assignments. */
  nestedDeltas?: true;
}

/** One effect for each table and operation, whatever the number of steps. */
export function measuredEffects(changes: readonly Change[]): Effect[] {
  const effects = new Map<string, Effect>();
  for (const { table, schema, name, parents, inserted, updated, deleted, truncated } of changes) {
    const counts = { insert: inserted || null, update: updated || null, delete: deleted || null, truncate: truncated };
    for (const [op, rows] of Object.entries(counts)) {
      if (rows === null) continue;
      const id = `${table} ${op}`;
      const subject = schema === null ? name : `table ${schema}.${name}`;
      effects.set(id, {
        tool: "sql",
        op,
        subject,
        table: { schema, name },
        parents,
        rows: rows + (effects.get(id)?.rows ?? 0),
      });
    }
  }
  return [...effects.values()];
}

const ACTION_PREFIX = "tx_";

/** A SQL action is named after its transaction, so the database alone can find it. */
export const actionId = (tx: string): string => ACTION_PREFIX + BigInt(tx).toString(16);

/** Undefined for an action that is not a transaction of this database. */
export function transactionOf(action: string): string | undefined {
  const digits = new RegExp(`^${ACTION_PREFIX}([0-7][0-9a-f]{15}|[0-9a-f]{1,15})$`).exec(action)?.[1];
  return digits && BigInt(`0x${digits}`).toString();
}

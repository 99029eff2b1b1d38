import type pg from "pg";
import { transactionOf } from "../images/changes.ts";
import { rowsOf } from "../query.ts";
import { readable, refreshShown } from "./script.ts";
import type { Inverse } from "./stored-inverse.ts";

const MOST_STATEMENTS = 100;

/** What one statement did to the schema's objects, by their labels. A rename is a drop and an addition. */
export interface SchemaDiff {
  dropped: string[];
  added: string[];
  altered: string[];
  /** The DDL that takes it back. */
  inverse: string[];
}

function diffOf(inverse: Inverse): SchemaDiff {
  const [before, after] = [Object.entries(inverse.before), Object.entries(inverse.after)];
  const labels = (entries: typeof before) => entries.map(([, { label }]) => label);
  return {
    dropped: labels(before.filter(([address]) => !(address in inverse.after))),
    added: labels(after.filter(([address]) => !(address in inverse.before))),
    altered: labels(after.filter(([address]) => address in inverse.before)),
    inverse: [...readable(inverse), ...(inverse.refreshes ?? []).map(({ name }) => refreshShown(name))],
  };
}

export async function schemaDiffs(client: pg.Client, action: string): Promise<SchemaDiff[]> {
  const tx = transactionOf(action);
  const steps = tx ? await rowsOf<{ inverse: Inverse }>(client, "schema/schema-changes-of", tx, MOST_STATEMENTS) : [];
  return steps.map(({ inverse }) => diffOf(inverse));
}

import type { Ledger } from "../ledger/ledger.ts";
import type { ActionRecord } from "../ledger/actions/records.ts";
import type { Effect, Hazard } from "../oracle/effect.ts";
import { compileTablePatterns } from "../policy/table-pattern.ts";
import { grantsHeldBy } from "./grants.ts";

export const SQL_MIGRATE = "sql.migrate";

/** Migrations move sequences. They do not run programs on the server or write to other databases. */
const leavesDatabase = ({ kind, reason }: Hazard): boolean => kind === "outside" && !reason.startsWith("setval ");

/** What cannot be placed in a table cannot be shown to lie within a list of tables. */
function staysWithin(scope: string[], { effects, hazards }: ActionRecord): boolean {
  const listed = compileTablePatterns(scope);
  const isListed = ({ table, parents = [] }: Effect) =>
    table !== undefined && table.schema !== null && [table, ...parents].some(listed);
  const writes = effects.filter(({ op }) => op !== "select");
  const isBounded = hazards.every(({ kind }) => kind !== "unknown" && kind !== "outside");
  return isBounded && writes.length > 0 && writes.every(isListed);
}

/** The id of a grant that lifts this hold, once its use is counted and on record. A block is never lifted. */
export async function carryPast(ledger: Ledger, run: string, record: ActionRecord): Promise<string | undefined> {
  if (record.verdict !== "hold" || record.hazards.some(leavesDatabase)) return undefined;
  const evidence = {
    rules: record.rules.map(({ id }) => id),
    effects: record.effects.map(({ op, table, rows }) => ({ op, table, rows })),
  };
  for (const grant of await grantsHeldBy(ledger, run, SQL_MIGRATE)) {
    if (grant.scope !== null && !staysWithin(grant.scope, record)) continue;
    if (await ledger.useGrant({ grant, run, evidence })) return grant.id;
  }
  return undefined;
}

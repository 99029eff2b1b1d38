// Undo evaluates a condition as the admin role, and its counts give the answer away. So an agent gets only one that it
// could have evaluated itself.
import { Refused, UsageError } from "../../base/errors.ts";
import { sqlFiles } from "../../base/sql-file.ts";
import { Connections } from "../../capture/postgres/connections.ts";
import { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { answersTo } from "../../capture/postgres/images/history.ts";
import { loadLayouts } from "../../capture/postgres/images/layout.ts";
import type { Selection } from "../../capture/undo-plan.ts";
import type { Call } from "./tool.ts";

const queryText = sqlFiles(new URL("sql/", import.meta.url));

async function whyUnreadable(
  database: ProtectedDatabase,
  name: string,
  columns: string[],
): Promise<string | undefined> {
  const table = database.names.innerTable(name);
  const layouts = await database.admin.use((client) => loadLayouts(client));
  const oids = layouts.flatMap((layout) => (answersTo(layout, table) ? layout.candidates.map(({ oid }) => oid) : []));
  const { rows } = await new Connections(database.backend).useOnce((client) =>
    client.query<{ reason: string }>(queryText("unreadable"), [oids, table, columns]),
  );
  return rows[0]?.reason;
}

export async function checkedSelection(
  call: Call,
  { tables, columns, where }: Selection,
): Promise<Selection | undefined> {
  if (where === undefined) return tables || columns ? { tables, columns } : undefined;
  const [table, another] = tables ?? [];
  if (table === undefined || another !== undefined)
    throw new UsageError("`where` is a condition on the rows of one table. Give exactly one name in `tables`.");
  const { plainCondition } = await import("./plain-condition.ts");
  const condition = await plainCondition(where);
  const resources = await call.resources();
  const concerned = await resources.concernedBy({ runs: await call.ledger.family(call.origin.run) });
  const databases = concerned.filter((resource) => resource instanceof ProtectedDatabase);
  const obstacle = (await Promise.all(databases.map((one) => whyUnreadable(one, table, condition.columns)))).find(
    Boolean,
  );
  if (obstacle)
    throw new Refused(
      `blocked: \`where\` may test only what you could select in every row, and ${obstacle}. Name the table with its schema and use other columns, select by action or time, or ask a person.`,
    );
  return { tables, columns, where: condition.sql };
}

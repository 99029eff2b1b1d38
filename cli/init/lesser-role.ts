import { roleOf } from "../../base/connect.ts";
import { sqlFiles } from "../../base/sql-file.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";

const sql = sqlFiles(new URL("sql/", import.meta.url));

/** Empty where agents already have a role of their own. */
export async function lesserRoleSql({ admin, backend }: ProtectedDatabase): Promise<string[]> {
  if (roleOf(backend) !== roleOf(admin.backend)) return [];
  const { rows } = await admin.use((client) => client.query<{ statement: string }>(sql("lesser-role")));
  return rows.map(({ statement }) => statement);
}

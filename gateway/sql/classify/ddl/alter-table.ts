import type { AlterTableCmd, AlterTableStmt, Node } from "libpg-query";
import type { Hazard } from "../../../../oracle/effect.ts";
import { STANDALONE, type Fact, type ObjectName } from "../syntax/facts.ts";
import { option, unwrap, unwrapAll } from "../syntax/tree.ts";
import { change, relationObject, typeWord } from "./change.ts";

const REWRITE: Hazard = { kind: "uncaptured", reason: "changes type, and no image is kept of its old values" };
const RESTART: Hazard = { kind: "uncaptured", reason: "is restarted, and no image is kept of its position" };

export const sequenceRisk = (options: Node[] | undefined): Hazard | undefined => option(options, "restart") && RESTART;

/** After these, a write to the table runs code or reaches tables that the catalog did not show before. */
const BRINGS_CODE = /^AT_(Enable.*(Trig|Rule|RowSecurity)|AttachPartition)/;

function readCommand({ subtype, name = "", def, behavior, missing_ok }: AlterTableCmd, table: ObjectName): Fact[] {
  const member = (type: string, memberName = name): ObjectName => ({ ...table, member: { type, name: memberName } });
  const cascade = behavior === "DROP_CASCADE";

  if (subtype === "AT_AddColumn") {
    const column = member("column", unwrap(def, "ColumnDef")?.colname);
    return [change("alter", column, { adds: true, ifNotExists: missing_ok })];
  }
  if (subtype === "AT_DropColumn")
    return [change("drop", member("column"), { cascade, dropsData: table.type === "type" })];
  if (subtype === "AT_DropConstraint") return [change("drop", member("constraint"), { cascade })];
  if (subtype === "AT_AlterColumnType") return [change("alter", member("column"), { risk: REWRITE })];
  if (subtype === "AT_SetIdentity") {
    return [change("alter", member("column"), { risk: sequenceRisk(unwrap(def, "List")?.items) })];
  }
  if (subtype?.endsWith("Trig")) return [change("alter", member("trigger"))];
  const isConcurrent = unwrap(def, "PartitionCmd")?.concurrent;
  return isConcurrent ? [change("alter", table), STANDALONE] : [change("alter", table)];
}

export function readAlterTable({ relation, objtype, cmds }: AlterTableStmt): Fact[] {
  const table = relationObject(relation, typeWord(objtype));
  const commands = unwrapAll(cmds, "AlterTableCmd");
  const facts = commands.flatMap((command) => readCommand(command, table));
  const bringsCode = commands.some(({ subtype = "" }) => BRINGS_CODE.test(subtype));
  return bringsCode ? [...facts, { is: "redefine", name: table.name, by: "code" }] : facts;
}

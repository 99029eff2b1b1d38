import type { Node } from "libpg-query";
import { descendants, unwrap, withoutCasts } from "./tree.ts";

const ROW_WRITES = ["InsertStmt", "UpdateStmt", "DeleteStmt"];
/** A function's arguments can name what it reaches, and the rest bring conditions of their own. */
const MAY_DEPEND_ON_LITERALS = ["FuncCall", "SubLink", "CommonTableExpr", "JoinExpr", "RangeSubselect"];

const isLiteral = (node: Node | undefined): boolean => unwrap(withoutCasts(node), "A_Const") !== undefined;

/** Only columns against literals, which no choice of values makes true or false for every row. */
function picksByColumns(condition: Node): boolean {
  if ("BoolExpr" in condition)
    return condition.BoolExpr.boolop === "AND_EXPR" && (condition.BoolExpr.args ?? []).every(picksByColumns);
  const { kind, lexpr, rexpr } = unwrap(condition, "A_Expr") ?? {};
  if (!unwrap(lexpr, "ColumnRef")) return false;
  if (kind === "AEXPR_IN") return (unwrap(rexpr, "List")?.items ?? []).every(isLiteral);
  return kind === "AEXPR_OP" && isLiteral(rexpr) && !JSON.stringify(unwrap(condition, "A_Expr")?.name).includes("~");
}

export const writesRows = (statement: Node | undefined): statement is Node =>
  statement !== undefined && ROW_WRITES.some((tag) => tag in statement);

/** Whether a write means the same whatever its numbers and strings are. */
export function isLiteralBlind(statement: Node | undefined): boolean {
  if (!writesRows(statement)) return false;
  for (const node of descendants(statement)) {
    if (MAY_DEPEND_ON_LITERALS.some((tag) => tag in node)) return false;
    if ("whereClause" in node && !picksByColumns(node.whereClause as Node)) return false;
  }
  return true;
}

/** Statements that, by their form alone, make new objects and leave every other as it is. They need no rehearsal. */
import type { AlterTableCmd, ColumnDef, Constraint, Node, RangeVar } from "libpg-query";
import { dispatch, type Handlers, option, unwrap, unwrapAll, withoutCasts, words } from "./tree.ts";

export interface Addition {
  /** The table that it makes. */
  makes?: string;
  /** The table that it adds to. That holds only if the table has no parent and no child. */
  to?: string;
  /** The types of the columns that it adds. That holds only if none is a domain, which can force a rewrite. */
  columnTypes?: string[];
}

const PLAIN_CONSTRAINTS = new Set(["CONSTR_FOREIGN", "CONSTR_UNIQUE", "CONSTR_CHECK", "CONSTR_EXCLUSION"]);

const to = (relation: RangeVar | undefined): Addition => ({ to: relation?.relname ?? "" });
const typeOf = ({ typeName }: ColumnDef): string => words(typeName?.names).at(-1) ?? "";

/** Any other default may be worked out for each row, which rewrites the table. */
function isSameForAllRows(expression: Node | undefined): boolean {
  const value = withoutCasts(expression) ?? {};
  const array = unwrap(value, "A_ArrayExpr");
  if (array) return (array.elements ?? []).every(isSameForAllRows);
  return (
    "A_Const" in value || "SQLValueFunction" in value || words(unwrap(value, "FuncCall")?.funcname).join() === "now"
  );
}

const fillsNoRow = ({ contype = "CONSTR_NULL", raw_expr }: Constraint): boolean =>
  contype === "CONSTR_DEFAULT" ? isSameForAllRows(raw_expr) : !/IDENTITY|GENERATED/.test(contype);

function onlyAdds({ subtype, def }: AlterTableCmd): boolean {
  const [column, constraint] = [unwrap(def, "ColumnDef"), unwrap(def, "Constraint")];
  if (subtype === "AT_AddColumn" && column)
    return !typeOf(column).includes("serial") && unwrapAll(column.constraints, "Constraint").every(fillsNoRow);
  // A primary key makes its columns NOT NULL, and USING INDEX takes an index over.
  return subtype === "AT_AddConstraint" && PLAIN_CONSTRAINTS.has(constraint?.contype ?? "") && !constraint?.indexname;
}

const ADDITIONS: Handlers<Addition | false> = {
  CreateStmt: ({ inhRelations, relation }) => !inhRelations && { makes: relation?.relname },
  CreateEnumStmt: () => ({}),
  CreateSeqStmt: ({ options }) => !option(options, "owned_by") && {},
  CreateFunctionStmt: ({ replace }) => !replace && {},
  ViewStmt: ({ replace }) => !replace && {},
  CreateTrigStmt: ({ replace, relation }) => !replace && to(relation),
  IndexStmt: ({ relation }) => to(relation),
  AlterTableStmt({ relation, cmds }) {
    const commands = unwrapAll(cmds, "AlterTableCmd");
    const columnTypes = commands.flatMap(({ def }) => unwrap(def, "ColumnDef") ?? []).map(typeOf);
    return commands.every(onlyAdds) && { ...to(relation), ...(columnTypes.length > 0 && { columnTypes }) };
  },
};

export const additionIn = (node: Node | undefined): Addition | undefined =>
  (node && dispatch(node, ADDITIONS, undefined)) || undefined;

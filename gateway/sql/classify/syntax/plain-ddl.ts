/** Statements whose form shows all that they change, and that destroy no value. They need no rehearsal. */
import type { AlterTableCmd, AlterTableStmt, ColumnDef, CommentStmt, Constraint, Node, RangeVar } from "libpg-query";
import type { Name } from "./facts.ts";
import { dispatch, type Handlers, option, tableName, unwrap, unwrapAll, withoutCasts, words } from "./tree.ts";

/** It makes new objects, and leaves every other as it is. */
export interface Addition {
  is: "addition";
  /** The table that it makes. */
  makes?: string;
  /** The table that it adds to. That holds only if the table has no parent and no child. */
  to?: Name;
  /** The types of the columns that it adds. That holds only if none is a domain, which can force a rewrite. */
  columnTypes?: string[];
  /** The trigger that it makes with OR REPLACE. That holds only if the table has none of the name. */
  newTrigger?: string;
  /** Its undo may need a stronger lock than it takes. */
  locksLightly?: boolean;
}

/** It drops, redefines or renames the objects that it names. The server says whether they are as plain as that needs. */
export interface Alteration {
  is: "alteration" | "renaming";
  /** The columns of its table that it changes, with any new name. */
  columns?: string[];
  /** It lets readers and writers go on. */
  isComment?: boolean;
}

export type PlainDdl = Addition | Alteration;

const ADDITION: Addition = { is: "addition" };
const ALTERATION: Alteration = { is: "alteration" };

const HOLD_NO_VALUES = new Set(["OBJECT_INDEX", "OBJECT_VIEW", "OBJECT_TRIGGER"]);
const COLUMN_SETTINGS = new Set(["AT_ColumnDefault", "AT_SetNotNull", "AT_DropNotNull"]);
const PLAIN_CONSTRAINTS = new Set(["CONSTR_FOREIGN", "CONSTR_UNIQUE", "CONSTR_CHECK", "CONSTR_EXCLUSION"]);

const to = (relation: RangeVar | undefined): Addition => ({
  ...ADDITION,
  to: tableName(relation),
  locksLightly: true,
});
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

const addsForeignKey = ({ def }: AlterTableCmd): boolean =>
  unwrapAll(unwrap(def, "ColumnDef")?.constraints ?? (def && [def]), "Constraint").some(
    ({ contype }) => contype === "CONSTR_FOREIGN",
  );

function alterTable({ relation, cmds }: AlterTableStmt): PlainDdl | false {
  const commands = unwrapAll(cmds, "AlterTableCmd");
  const columnTypes = commands.flatMap(({ def }) => unwrap(def, "ColumnDef") ?? []).map(typeOf);
  if (commands.every(onlyAdds))
    return {
      ...to(relation),
      ...(columnTypes.length > 0 && { columnTypes, locksLightly: commands.some(addsForeignKey) }),
    };
  const others = commands.filter(
    ({ subtype }) => subtype !== "AT_DropConstraint" && subtype !== "AT_EnableRowSecurity",
  );
  const columns = others.map(({ name = "" }) => name);
  return others.every(({ subtype = "" }) => COLUMN_SETTINGS.has(subtype)) && { ...ALTERATION, columns };
}

function comment({ objtype, object }: CommentStmt): Alteration | false {
  const columns = objtype === "OBJECT_COLUMN" ? words(unwrap(object, "List")?.items).slice(-1) : [];
  return (objtype === "OBJECT_COLUMN" || objtype === "OBJECT_TABLE") && { ...ALTERATION, columns, isComment: true };
}

const FORMS: Handlers<PlainDdl | false> = {
  CreateStmt: ({ inhRelations, relation }) =>
    !inhRelations && { ...ADDITION, makes: relation?.relname, locksLightly: true },
  CreateEnumStmt: () => ADDITION,
  CreateSeqStmt: ({ options }) => !option(options, "owned_by") && ADDITION,
  CreateFunctionStmt: ({ replace }) => (replace ? ALTERATION : ADDITION),
  ViewStmt: ({ replace }) => !replace && ADDITION,
  CreateTrigStmt: ({ replace, relation, trigname }) => ({ ...to(relation), ...(replace && { newTrigger: trigname }) }),
  IndexStmt: ({ relation }) => to(relation),
  AlterTableStmt: alterTable,
  CommentStmt: comment,
  RenameStmt: ({ renameType, subname = "", newname = "" }) =>
    renameType === "OBJECT_COLUMN" && { is: "renaming", columns: [subname, newname] },
  DropStmt: ({ removeType = "OBJECT_TABLE" }) => HOLD_NO_VALUES.has(removeType) && ALTERATION,
};

export const plainDdlIn = (node: Node | undefined): PlainDdl | undefined =>
  (node && dispatch(node, FORMS, undefined)) || undefined;

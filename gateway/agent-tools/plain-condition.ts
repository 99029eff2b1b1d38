// Reads an agent's condition on a row, and writes it anew, so that none of the agent's own text is ever run.
import type { A_Const, A_Expr, Node, TypeCast } from "libpg-query";
import { messageOf, UsageError } from "../../base/errors.ts";
import { loadParser } from "../sql/classify/parse.ts";
import {
  dispatch,
  type Handlers,
  parseStatements,
  quoteName,
  quoteText,
  unwrap,
  words,
} from "../sql/classify/syntax/tree.ts";

const COMPARISONS = new Set(["=", "<>", "<", "<=", ">", ">=", "~~", "!~~", "~~*", "!~~*"]);
const TYPES = new Set(
  "bool int2 int4 int8 numeric float4 float8 text uuid date time timestamp timestamptz interval".split(" "),
);

const ALLOWED =
  "Use the table's own columns and literals, with comparisons, AND, OR, NOT, IN lists, BETWEEN, IS NULL and LIKE";

function refuse(what: string): never {
  throw new UsageError(`\`where\` must be a plain condition on one row, and it has ${what}. ${ALLOWED}.`);
}

/** Collects the names of the columns. */
type Columns = Set<string>;

function constant({ isnull, ival, fval, boolval, sval }: A_Const): string {
  if (isnull) return "null";
  if (boolval) return String(boolval.boolval ?? false);
  if (sval) return quoteText(sval.sval ?? "");
  return ival || fval ? `(${ival?.ival ?? fval?.fval ?? 0})` : refuse("a bit string");
}

function typedConstant({ arg, typeName }: TypeCast): string {
  const value = unwrap(arg, "A_Const") ?? refuse("a cast of something other than a literal");
  const name = words(typeName?.names)
    .join(".")
    .replace(/^pg_catalog\./, "");
  if (!TYPES.has(name) || typeName?.typmods || typeName?.arrayBounds) refuse("a cast to an unusual type");
  return `${constant(value)}::pg_catalog.${name}`;
}

function comparison({ kind, name, lexpr, rexpr }: A_Expr, columns: Columns): string {
  const operator = words(name).join(".");
  // Qualified, so that no operator of the agent's can be a better match.
  const compare = (by: string, other: Node | undefined) =>
    COMPARISONS.has(by)
      ? `(${value(lexpr, columns)} operator(pg_catalog.${by}) ${value(other, columns)})`
      : refuse(`the operator ${by}`);
  const items = unwrap(rexpr, "List")?.items ?? [];
  const between = () => `(${compare(">=", items[0])} and ${compare("<=", items[1])})`;
  if (kind === "AEXPR_OP" || kind === "AEXPR_LIKE" || kind === "AEXPR_ILIKE") return compare(operator, rexpr);
  if (kind === "AEXPR_IN")
    return `(${items.map((item) => compare(operator, item)).join(operator === "=" ? " or " : " and ")})`;
  if (kind === "AEXPR_BETWEEN") return between();
  return kind === "AEXPR_NOT_BETWEEN" ? `(not ${between()})` : refuse("another kind of comparison");
}

const VALUES: Handlers<string, Columns> = {
  A_Const: constant,
  TypeCast: typedConstant,
  ColumnRef({ fields }, columns) {
    const [name] = words(fields);
    // `product.f` can be a call of f(product).
    if (name === undefined || fields?.length !== 1) refuse("a qualified name");
    columns.add(name);
    return quoteName(name);
  },
  FuncCall: () => refuse("a function"),
  SubLink: () => refuse("a subquery"),
};

const CONDITIONS: Handlers<string, Columns> = {
  A_Expr: comparison,
  NullTest: ({ arg, nulltesttype }, columns) =>
    `(${value(arg, columns)} is ${nulltesttype === "IS_NULL" ? "" : "not "}null)`,
  BoolExpr({ boolop, args = [] }, columns) {
    const parts = args.map((arg) => condition(arg, columns));
    return boolop === "NOT_EXPR" ? `(not ${parts[0]})` : `(${parts.join(boolop === "AND_EXPR" ? " and " : " or ")})`;
  },
};

const value = (node: Node | undefined, columns: Columns): string =>
  (node && dispatch(node, VALUES, columns)) ?? refuse("an expression that is neither a column nor a literal");

const condition = (node: Node, columns: Columns): string => dispatch(node, CONDITIONS, columns) ?? value(node, columns);

function whereClauseOf(text: string): Node {
  let statements: Node[];
  try {
    statements = parseStatements(`select where ${text}`, { standardStrings: true });
  } catch (error) {
    refuse(`a fault (${messageOf(error)})`);
  }
  const { whereClause, op, limitOption: _limitOption, ...more } = unwrap(statements[0], "SelectStmt") ?? {};
  const isAlone = statements.length === 1 && op === "SETOP_NONE" && Object.keys(more).length === 0;
  return whereClause && isAlone ? whereClause : refuse("more after the condition");
}

export async function plainCondition(text: string): Promise<{ sql: string; columns: string[] }> {
  await loadParser();
  const columns: Columns = new Set();
  return { sql: condition(whereClauseOf(text), columns), columns: [...columns] };
}

import { scanSync, type Node, type ResTarget } from "libpg-query";
import type { Value, Variable } from "../syntax/facts.ts";
import { descendants, findAll, isObject, parseStatements, unwrap, unwrapAll, words } from "../syntax/tree.ts";
import type { Compiled, Datum, Expression } from "./compile.ts";

const STANDARD = { standardStrings: true };
const CATALOGS =
  /^pg_(class|constraint|attribute|index|trigger|policy|namespace|proc|type|roles|tables|indexes|views|matviews|policies|sequences)$/;

export const isExpression = (value: unknown): value is Expression => isObject(value) && "PLpgSQL_expr" in value;

/** The two sides of `target := value`. */
export function splitAssignment(assignment: string): [target: string, value: string] {
  let depth = 0;
  const sign = scanSync(assignment).tokens.find(({ text }) => {
    depth += Number(text === "[") - Number(text === "]");
    return depth === 0 && (text === ":=" || text === "=");
  });
  const bytes = Buffer.from(assignment);
  return [bytes.toString("utf8", 0, sign?.start), bytes.toString("utf8", sign?.end ?? bytes.length)];
}

/** Undefined for an expression with a FROM or the like, in which names may be columns. */
export function parseExpression(source: string): Node | undefined {
  const { targetList, fromClause, op } = unwrap(parseStatements(`select ${source}`, STANDARD)[0], "SelectStmt") ?? {};
  return targetList?.length === 1 && !fromClause && op === "SETOP_NONE"
    ? unwrap(targetList[0], "ResTarget")?.val
    : undefined;
}

/** The expression behind a column of a plain SELECT. */
export function selectedColumn(query: string, column: number | string): Node | undefined {
  const select = unwrap(parseStatements(query, STANDARD)[0], "SelectStmt");
  const targets = unwrapAll(select?.targetList, "ResTarget");
  // A star stands for any number of columns.
  if (targets.some(({ val }) => !unwrap(val, "FuncCall") && findAll(val, "A_Star").length > 0)) return undefined;
  if (typeof column === "number") return targets[column]?.val;
  const nameOf = ({ name, val }: ResTarget) => name ?? words(unwrap(val, "ColumnRef")?.fields).at(-1);
  const [named, another] = targets.filter((target) => nameOf(target) === column);
  const isHidden = targets.some(
    (target) => nameOf(target) === undefined && JSON.stringify(target.val).includes(JSON.stringify(column)),
  );
  return another || isHidden ? undefined : named?.val;
}

function catalogsIn(source: Node | undefined): (string | undefined)[] {
  const join = unwrap(source, "JoinExpr");
  if (join && !join.alias) return [join.larg, join.rarg].flatMap(catalogsIn);
  const { schemaname, relname = "", alias } = unwrap(source, "RangeVar") ?? {};
  const isCatalog =
    schemaname === "information_schema" || ((schemaname ?? "pg_catalog") === "pg_catalog" && CATALOGS.test(relname));
  return [isCatalog && !alias?.colnames ? (alias?.aliasname ?? relname) : undefined];
}

/** The names in a query's FROM, if its columns can come only from the catalogs, and under their own names. */
export function catalogsRead(query: string): string[] | undefined {
  const { fromClause, withClause } = unwrap(parseStatements(query, STANDARD)[0], "SelectStmt") ?? {};
  const names = withClause ? undefined : fromClause?.flatMap(catalogsIn);
  return names?.every((name) => name !== undefined) ? names : undefined;
}

/** The target of a SELECT INTO or a FOR, with the query that fills it. */
function filledBy(node: Record<string, unknown>): { target: unknown; query: Expression } | undefined {
  const { PLpgSQL_stmt_execsql: select, PLpgSQL_stmt_fors: loop } = node;
  if (isObject(select) && isExpression(select.sqlstmt)) return { target: select.target, query: select.sqlstmt };
  return isObject(loop) && isExpression(loop.query) ? { target: loop.var, query: loop.query } : undefined;
}

/** Everything that is given a value, by name. A record's field is `record.field`. */
export function readVariables(compiled: Compiled, parameterCount: number): Map<string, Variable> {
  const datums = compiled.datums.map((each): Datum => Object.values(each)[0] ?? {});
  const variables = new Map<string, Variable>();

  function variable(name: string, type = ""): Variable {
    const found = variables.get(name) ?? { type, values: [] };
    variables.set(name, found);
    return found;
  }

  function assign(number: unknown, value: Value = null): void {
    const { refname = "", fieldname, recparentno = 0, fields } = datums[Number(number ?? 0)] ?? {};
    if (fields) return fields.forEach(({ varno }) => assign(varno));
    variable(fieldname === undefined ? refname : `${datums[recparentno]?.refname}.${fieldname}`).values.push(value);
  }

  datums.forEach(({ refname, datatype, default_val, fields, ...rest }, number) => {
    if (fields || refname === undefined) return;
    const type = datatype?.PLpgSQL_type.typname ?? "";
    const isShadowing = variables.has(refname);
    const declared = variable(refname, type);
    if (declared.type !== type) declared.type = "";
    if (default_val) assign(number, default_val.PLpgSQL_expr.query);
    if (number < parameterCount || isShadowing || "promise" in rest) assign(number);
  });
  for (const { PLpgSQL_alias } of compiled.aliases ?? [])
    variables.set(PLpgSQL_alias.name, { type: "", values: [null] });

  const queries = new Map<unknown, string>();
  for (const node of descendants(compiled.action)) {
    const filled = filledBy(node);
    if (filled) queries.set(filled.target, filled.query.PLpgSQL_expr.query);
    const query = queries.get(node);
    const columnOf = (column: number): Value => (query === undefined ? null : { query, column });
    // A row is the list of targets of an INTO or a FOR.
    const { fields: targets = [] }: Datum = isObject(node.PLpgSQL_row) ? node.PLpgSQL_row : {};
    targets.forEach(({ varno }, column) => assign(varno, columnOf(column)));
    const { PLpgSQL_stmt_assign: set, PLpgSQL_stmt_foreach_a: each, PLpgSQL_stmt_call: call } = node;
    if (isObject(set) && isExpression(set.expr)) {
      const [target, value] = splitAssignment(set.expr.PLpgSQL_expr.query);
      assign(set.varno, target.includes("[") ? null : value);
    }
    if (isObject(each)) assign(each.varno);
    if (isObject(node.PLpgSQL_diag_item)) assign(node.PLpgSQL_diag_item.target);
    if (isObject(node.PLpgSQL_rec)) assign(node.PLpgSQL_rec.dno, columnOf(0));
    if (isObject(call) && isExpression(call.expr)) {
      // Any argument of a procedure may be INOUT.
      for (const { fields } of findAll(parseStatements(call.expr.PLpgSQL_expr.query, STANDARD), "ColumnRef")) {
        for (const name of [words(fields).join("."), words(fields).at(-1) ?? ""]) variable(name).values.push(null);
      }
    }
  }
  return variables;
}

/** The columns that a trigger function can change in the row that it returns. */
export function columnsSet(compiled: Compiled, variables: Map<string, Variable>): string[] | "all" {
  const assigned = [...variables].filter(([, { values }]) => values.length > 0).map(([name]) => name);
  const returnsAnotherRow = [...descendants(compiled.action)].some(({ PLpgSQL_stmt_return: returned }) => {
    if (!isObject(returned)) return false;
    if (!isExpression(returned.expr)) return Number(returned.retvarno ?? 0) > 1;
    return !/^(null|new|old|coalesce\((new,old|old,new)\))$/i.test(
      returned.expr.PLpgSQL_expr.query.replaceAll(/\s/g, ""),
    );
  });
  if (returnsAnotherRow || compiled.aliases || assigned.includes("new") || assigned.includes("old")) return "all";
  return assigned.filter((name) => /^(new|old)\./.test(name)).map((name) => name.slice("new.".length));
}

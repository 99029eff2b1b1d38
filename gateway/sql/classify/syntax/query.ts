import type { FuncCall, Node, WithClause } from "libpg-query";
import { createTable } from "../ddl/create.ts";
import { fold } from "../plpgsql/fold.ts";
import { dependsOnArguments, takesQuery } from "../reach/builtins.ts";
import type { Call, Context, Fact } from "./facts.ts";
import { constantText, dispatch, isObject, nameOf, tableName, unwrap, unwrapAll, words } from "./tree.ts";
import type { Handlers } from "./tree.ts";
import { WRITES } from "./writes.ts";

type CteNames = ReadonlySet<string>;
type Pending = [value: unknown, ctes: CteNames];

const call = (via: Call["via"], parts: string[]): Call => ({ is: "call", via, target: nameOf(parts) });
const operator = (name: Node[] | undefined): Call[] => (name ? [call("operator", words(name))] : []);
const EQUALS = call("operator", ["="]);

export function functionCall({ funcname, args = [] }: FuncCall): Call {
  const fact = call("function", words(funcname));
  const { name } = fact.target;
  if (!dependsOnArguments(name)) return fact;
  const templates = takesQuery(name) ? args.map((argument) => fold(argument, { variables: new Map() })) : undefined;
  return { ...fact, texts: args.map(constantText), templates };
}

const USES: Handlers<Fact[], CteNames> = {
  RangeVar: (table, ctes) =>
    !table.schemaname && ctes.has(table.relname ?? "") ? [] : [{ is: "read", table: tableName(table) }],
  FuncCall: (body) => [functionCall(body)],
  A_Expr: ({ kind, name }) =>
    kind?.includes("BETWEEN") ? ["<", "<=", ">", ">="].map((each) => call("operator", [each])) : operator(name),
  SubLink: ({ testexpr, operName }) => (testexpr && !operName ? [EQUALS] : operator(operName)),
  SortBy: ({ useOp }) => operator(useOp),
  CaseExpr: ({ arg }) => (arg ? [EQUALS] : []),
  JoinExpr: ({ usingClause, isNatural }) => (usingClause || isNatural ? [EQUALS] : []),
  TypeCast: ({ typeName }) => [call("cast", words(typeName?.names))],
  ColumnRef: ({ fields = [] }) => (fields.length > 1 ? words(fields.slice(-1)).map((f) => call("row-field", [f])) : []),
  A_Indirection: ({ indirection }) => words(indirection).map((field) => call("field", [field])),
};

/** A CTE sees those before it, and itself and those after it only under RECURSIVE. Elsewhere its name is a table's. */
function enterWith({ ctes, recursive }: WithClause, outer: CteNames, pending: Pending[]): CteNames {
  const list = unwrapAll(ctes, "CommonTableExpr");
  const upTo = (count: number) => new Set([...outer, ...list.slice(0, count).map(({ ctename = "" }) => ctename)]);
  const all = upTo(list.length);
  list.forEach((cte, index) => pending.push([cte, recursive ? all : upTo(index)]));
  return all;
}

/** Everything that a query or an expression reads, writes and calls, each thing once. */
export function readQuery(root: unknown, context: Context): Fact[] {
  const facts = new Map<string, Fact>();
  const add = (found: Fact[] = []) => found.forEach((fact) => facts.set(JSON.stringify(fact), fact));
  const pending: Pending[] = [[root, new Set()]];
  let hasFunctionInFrom = false;

  for (let next = pending.pop(); next; next = pending.pop()) {
    const [value, outer] = next;
    // The names after FOR UPDATE OF are aliases.
    if (!isObject(value) || "A_Const" in value || "LockingClause" in value) continue;
    if (Array.isArray(value)) {
      for (const item of value.toReversed()) pending.push([item, outer]);
      continue;
    }
    add(dispatch(value, USES, outer) ?? dispatch(value, WRITES, context));
    hasFunctionInFrom ||= unwrap(value, "RangeFunction") !== undefined;
    if (isObject(value.intoClause)) add(createTable(value.intoClause));
    const ctes = isObject(value.withClause) ? enterWith(value.withClause, outer, pending) : outer;
    for (const key in value) if (key !== "withClause" && isObject(value[key])) pending.push([value[key], ctes]);
  }

  // The "row" of a function in FROM can be a value of any type.
  return [...facts.values()].map((fact) =>
    hasFunctionInFrom && fact.is === "call" && fact.via === "row-field" ? { ...fact, via: "field" } : fact,
  );
}

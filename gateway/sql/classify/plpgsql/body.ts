import { hazard, STANDALONE, WRITE, type Context, type Fact, type NestedStatement } from "../syntax/facts.ts";
import { isObject, parseStatements } from "../syntax/tree.ts";
import { compile, type Code, type Expression } from "./compile.ts";
import { readDynamic, type StatementReader } from "./dynamic.ts";
import { columnsSet, isExpression, readVariables, splitAssignment } from "./variables.ts";

export interface Body {
  statements: NestedStatement[];
  /** For a trigger function, the columns that it can set. */
  sets: string[] | "all";
}

const LOOPS = /^PLpgSQL_stmt_(loop|while|for.*|dynfors)$/;
const BRANCHES = /^PLpgSQL_stmt_(if|case)$/;
const ENDS_TRANSACTION = /^PLpgSQL_stmt_(commit|rollback)$/;
const DYNAMIC = /^PLpgSQL_stmt_dyn(execute|fors) query$| dynquery$/;

export const COMMITS_ITSELF = "it commits from inside its own code";
const COMMITS = [hazard("unproven", COMMITS_ITSELF), STANDALONE];

/** Postgres's RawParseMode: 0 is a statement, 2 an expression, and those above are assignments. */
function asStatement({ PLpgSQL_expr: { query, parseMode = 0 } }: Expression): string {
  if (parseMode === 0) return query;
  return `select ${parseMode === 2 ? query : splitAssignment(query).join("\n,")}`;
}

function flowInside(key: string, value: unknown, outer: NestedStatement["flow"]): NestedStatement["flow"] {
  if (outer === "loop" || LOOPS.test(key)) return "loop";
  return BRANCHES.test(key) || (isObject(value) && "exceptions" in value) ? "maybe" : outer;
}

/** Every statement and expression of a PL/pgSQL body, whichever branches run. Throws on a syntax error. */
export function readPlpgsql(code: Code, outer: Context, readStatement: StatementReader): Body {
  const compiled = compile(code, outer.standardStrings);
  const variables = readVariables(compiled, code.parameters?.length ?? 0);
  const context = { standardStrings: true, variables: new Set(variables.keys()) };
  const statements: NestedStatement[] = [];
  const seen = new Set<string>();

  function read(expression: Expression, isDynamic: boolean): Fact[][] {
    const facts = parseStatements(asStatement(expression), context).map((node) => readStatement(node, context));
    if (!isDynamic) return facts;
    const { standardStrings } = outer;
    return [
      ...facts,
      ...readDynamic(
        expression.PLpgSQL_expr.query,
        variables,
        { standardStrings, variables: new Set() },
        readStatement,
      ),
    ];
  }

  function visit(node: unknown, parentKey: string, flow: NestedStatement["flow"]): void {
    for (const [key, value] of isObject(node) ? Object.entries(node) : []) {
      seen.add(key);
      if (ENDS_TRANSACTION.test(key)) statements.push({ flow, facts: COMMITS });
      else if (!isExpression(value)) visit(value, key, flowInside(key, value, flow));
      else statements.push(...read(value, DYNAMIC.test(`${parentKey} ${key}`)).map((facts) => ({ flow, facts })));
    }
  }

  visit([compiled.datums, compiled.action], "", "always");
  // A cursor that was opened elsewhere was judged there, but fetching from it may be what makes it write.
  if (seen.has("PLpgSQL_stmt_fetch") && !seen.has("PLpgSQL_stmt_open"))
    statements.push({ flow: "maybe", facts: [WRITE] });
  return {
    statements: statements.filter(({ facts }) => facts.length > 0),
    sets: code.returns === "trigger" ? columnsSet(compiled, variables) : "all",
  };
}

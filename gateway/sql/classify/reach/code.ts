import type { Node } from "libpg-query";
import { LRUCache } from "lru-cache";
import { messageOf } from "../../../../base/errors.ts";
import type { Routine } from "../catalog.ts";
import { readPlpgsql, type Body } from "../plpgsql/body.ts";
import { display, type Context, type Fact } from "../syntax/facts.ts";
import { guessFacts } from "../syntax/fallback.ts";
import { readQuery } from "../syntax/query.ts";
import { readStatement } from "../syntax/statement.ts";
import { parseStatements, tableName, unwrap } from "../syntax/tree.ts";

/** Keyed by text, so it is shared by all connections and is never out of date. */
const bodies = new LRUCache<string, Body>({
  maxSize: 16 * 1024 * 1024,
  sizeCalculation: (_, key) => 6 * key.length,
});

function remember(key: unknown[], source: string, what: string, read: () => Body): Body {
  const text = JSON.stringify([...key, source]);
  let body = bodies.get(text);
  try {
    body ??= read();
  } catch (error) {
    body = asBody([guessFacts(source, `${what} could not be parsed (${messageOf(error)})`)]);
  }
  bodies.set(text, body);
  return body;
}

const asBody = (statements: Fact[][]): Body => ({
  statements: statements.map((facts) => ({ flow: "always", facts })),
  sets: "all",
});

/** The facts of SQL text from the catalog. `form` names the way in which `read` takes it apart. */
export function readCode(
  form: string,
  sql: string,
  context: Context,
  read: (statements: Node[]) => Fact[] = (statements) => statements.flatMap((each) => readStatement(each, context)),
): Fact[] {
  const body = remember([form, context.standardStrings], sql, form, () =>
    asBody([read(parseStatements(sql, context))]),
  );
  return body.statements[0]?.facts ?? [];
}

export const readRule = (definition: string, context: Context): Fact[] =>
  readCode("a rule", definition, context, ([rule]) => {
    const { whereClause, actions = [] } = unwrap(rule, "RuleStmt") ?? {};
    return [...readQuery(whereClause, context), ...actions.flatMap((action) => readStatement(action, context))];
  });

/** The table that a write to a simple view goes to, as a read of it. */
export const readViewBase = (query: string, context: Context): Fact[] =>
  readCode("an updatable view", query, context, ([select]) => {
    const from = unwrap(select, "SelectStmt")?.fromClause ?? [];
    const table = from.length === 1 ? unwrap(from[0], "RangeVar") : undefined;
    return table ? [{ is: "read", table: tableName(table) }] : [];
  });

function atomicStatements(atomic: string, context: Context): Node[] {
  const [definition] = parseStatements(`create function f() returns void ${atomic}`, context);
  const body = unwrap(definition, "CreateFunctionStmt")?.sql_body;
  const statements = unwrap(body, "List")?.items?.flatMap((list) => unwrap(list, "List")?.items ?? []);
  return statements ?? (body ? [body] : []);
}

/** The body of a routine in SQL or PL/pgSQL. */
export function readRoutine(routine: Routine, sessionContext: Context): Body {
  const { language, source, atomic, parameters, returns, settings } = routine;
  const ownSetting = atomic ? undefined : settings.standard_conforming_strings;
  const context = ownSetting ? { standardStrings: /^(on|t|y|1)/i.test(ownSetting) } : sessionContext;
  const what = `function ${display(routine)}`;
  return remember([what, language, parameters, returns, context.standardStrings], atomic ?? source, what, () => {
    if (language === "plpgsql") return readPlpgsql(routine, context, readStatement);
    const statements = atomic ? atomicStatements(atomic, context) : parseStatements(source, context);
    return asBody(statements.map((statement) => readStatement(statement, context)));
  });
}

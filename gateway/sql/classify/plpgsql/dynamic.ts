import type { Node } from "libpg-query";
import { type BuiltFromSettings, type Context, type Fact, HOLE, type Variable } from "../syntax/facts.ts";
import { guessFacts } from "../syntax/fallback.ts";
import { quotedParts } from "../../../../base/sql-lexer.ts";
import { descendants, findAll, parseStatements, unwrapAll } from "../syntax/tree.ts";
import { CATALOG_NAME, fold, type Known, QUOTED_NAME, QUOTED_TEXT, RAW } from "./fold.ts";
import { parseExpression } from "./variables.ts";

/** Handed in, because a statement can hold a block of code, which holds statements. */
export type StatementReader = (node: Node, context: Context) => Fact[];

const UNFOLLOWED = "it runs SQL that is put together at run time";

const count = (text: string, marker: string): number => text.split(marker).length - 1;

function relationNames(statements: Node[]): string {
  const named = [...descendants(statements)].flatMap((node) =>
    "relname" in node ? [node.schemaname, node.relname] : [],
  );
  const dropped = findAll(statements, "DropStmt").filter(({ removeType = "" }) =>
    /^OBJECT_((FOREIGN_)?TABLE|(MAT)?VIEW|INDEX|SEQUENCE)$/.test(removeType),
  );
  return JSON.stringify([named, dropped]);
}

/** Quoting protects a value only where the quotes are read as quotes, and not inside a string or a comment. */
function isQuotingUndone(sql: string, { standardStrings }: Context): boolean {
  return [...quotedParts(sql, standardStrings)].some(({ start, end }) => {
    const part = sql.slice(start, end);
    return part !== `'${QUOTED_TEXT}'` && (part.includes(QUOTED_NAME) || part.includes(QUOTED_TEXT));
  });
}

function tryParse(sql: string, context: Context): Node[] | undefined {
  try {
    return parseStatements(sql, context);
  } catch {
    return undefined;
  }
}

/** A role that is named at run time may turn out to be PUBLIC. */
const grantsToAnyone = (statements: Node[]): boolean =>
  unwrapAll(statements, "GrantStmt").some(
    ({ is_grant, objtype, grantees }) =>
      is_grant && objtype === "OBJECT_TABLE" && JSON.stringify(grantees).includes(HOLE),
  );

/** The facts of each statement in a text that `fold` has made. */
function readTemplate(sql: string, reason: string, context: Context, readStatement: StatementReader): Fact[][] {
  const statements = tryParse(sql, context);
  if (!statements) {
    const guessed = guessFacts(sql, reason);
    const forbidden = guessed.filter((fact) => fact.is === "hazard" && fact.kind === "forbidden");
    return [[{ is: "run-time-sql", reason, guesses: guessed.filter(({ is }) => is === "effect") }, ...forbidden]];
  }
  const facts = statements.map((statement) => readStatement(statement, context));
  const namesOnlyRelations = (marker: string) => count(sql, marker) === count(relationNames(statements), marker);
  const isKindKnown = namesOnlyRelations(RAW) && !isQuotingUndone(sql, context);
  if (isKindKnown && namesOnlyRelations(CATALOG_NAME))
    return grantsToAnyone(statements) ? [[{ is: "names-grantee" }], ...facts] : facts;
  // What is missing from the text may be its WHERE.
  const guesses = facts.flat().filter(({ is }) => is === "write");
  const unknown = isKindKnown ? "catalog-names" : undefined;
  return [
    [{ is: "run-time-sql", reason, guesses, unknown }],
    ...facts.map((list) => list.filter(({ is }) => is !== "write")),
  ];
}

/** Of several texts, only a probe shows which one runs. */
export function readTemplates(texts: string[], reason: string, context: Context, read: StatementReader): Fact[][] {
  const facts = texts.flatMap((sql) => readTemplate(sql, reason, context, read));
  return texts.length === 1 ? facts : [[{ is: "one-of", facts: facts.flat() }]];
}

/** The facts of each statement that `EXECUTE expression` may run. */
export function readDynamic(
  expression: string,
  variables: Map<string, Variable>,
  context: Context,
  readStatement: StatementReader,
): Fact[][] {
  const read = (setting: Known["setting"]): Fact[][] =>
    readTemplates(
      fold(parseExpression(expression), { variables, declared: variables, setting }),
      UNFOLLOWED,
      context,
      readStatement,
    );
  const settings = new Set<string>();
  const facts = read((name) => void settings.add(name));
  if (settings.size === 0 || !facts.flat().some(({ is }) => is === "run-time-sql" || is === "one-of")) return facts;
  return [
    [
      {
        is: "built-from-settings",
        names: [...settings],
        expression,
        variables: [...variables],
        otherwise: facts.flat(),
      },
    ],
  ];
}

/** The same once the values of those settings are known. */
export function readWithSettings(
  { expression, variables }: BuiltFromSettings,
  values: Record<string, string | null>,
  context: Context,
  readStatement: StatementReader,
): Fact[] {
  const declared = new Map(variables);
  const texts = fold(parseExpression(expression), { variables: declared, declared, setting: (name) => values[name] });
  return readTemplates(texts, UNFOLLOWED, context, readStatement).flat();
}

import type { Node } from "libpg-query";
import type { Context, Fact } from "../syntax/facts.ts";
import { guessFacts } from "../syntax/fallback.ts";
import { quotedParts } from "../../../../base/sql-lexer.ts";
import { descendants, findAll, parseStatements } from "../syntax/tree.ts";
import { fold, QUOTED_NAME, QUOTED_TEXT, RAW } from "./fold.ts";
import { parseExpression, type Variable } from "./variables.ts";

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

/** The facts of each statement in a text that `fold` has made. */
export function readTemplate(sql: string, reason: string, context: Context, readStatement: StatementReader): Fact[][] {
  const statements = tryParse(sql, context);
  if (!statements) {
    const guessed = guessFacts(sql, reason);
    const forbidden = guessed.filter((fact) => fact.is === "hazard" && fact.kind === "forbidden");
    return [[{ is: "run-time-sql", reason, guesses: guessed.filter(({ is }) => is === "effect") }, ...forbidden]];
  }
  const facts = statements.map((statement) => readStatement(statement, context));
  const isFollowed = count(sql, RAW) === count(relationNames(statements), RAW) && !isQuotingUndone(sql, context);
  return isFollowed ? facts : [[{ is: "run-time-sql", reason }], ...facts];
}

/** The facts of each statement that `EXECUTE expression` may run. */
export function readDynamic(
  expression: string,
  variables: Map<string, Variable>,
  context: Context,
  readStatement: StatementReader,
): Fact[][] {
  return readTemplate(fold(parseExpression(expression), variables), UNFOLLOWED, context, readStatement);
}

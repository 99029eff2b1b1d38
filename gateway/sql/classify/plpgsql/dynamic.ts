import type { Node } from "libpg-query";
import { hazard, type Context, type Fact } from "../syntax/facts.ts";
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

/** The facts of each statement that `EXECUTE expression` runs. */
export function readDynamic(
  expression: string,
  variables: Map<string, Variable>,
  context: Context,
  readStatement: StatementReader,
): Fact[][] {
  const sql = fold(parseExpression(expression), variables);
  const statements = tryParse(sql, context);
  if (!statements) return [guessFacts(sql, UNFOLLOWED)];
  const facts = statements.map((statement) => readStatement(statement, context));
  const isFollowed = count(sql, RAW) === count(relationNames(statements), RAW) && !isQuotingUndone(sql, context);
  return isFollowed ? facts : [[hazard("unknown", UNFOLLOWED)], ...facts];
}

import type { Node } from "libpg-query";
import { hazard, HOLE, type Context, type Fact } from "../syntax/facts.ts";
import { readStatement } from "../syntax/statement.ts";
import { parseStatements, unwrapAll } from "../syntax/tree.ts";
import { readCode } from "./code.ts";
import type { Scope, Walk } from "./walk.ts";

type Source = "prepared" | "cursor";

const NOUNS = { prepared: "prepared statement", cursor: "cursor" };

/** The server keeps the whole query in which a name was defined. One made by the protocol or by OPEN is all of it. */
function queriesNamed(source: Source, name: string, statements: Node[]): Node[] {
  const definitions =
    source === "prepared"
      ? unwrapAll(statements, "PrepareStmt").filter((each) => each.name === name)
      : unwrapAll(statements, "DeclareCursorStmt").filter((each) => each.portalname === name);
  if (definitions.length > 0) return definitions.flatMap(({ query }) => query ?? []);
  return statements.length === 1 ? statements : [];
}

function parses(sql: string, context: Context): boolean {
  try {
    parseStatements(sql, context);
    return true;
  } catch {
    return false;
  }
}

/** The rule for backslashes may have changed since the text was sent, so every reading of it counts. */
function readings(sql: string): Context[] {
  const standard = { standardStrings: true };
  const both = sql.includes("\\") ? [standard, { standardStrings: false }].filter((each) => parses(sql, each)) : [];
  return both.length > 0 ? both : [standard];
}

function readStored(source: Source, name: string, sql: string): Fact[] {
  const what = `${NOUNS[source]} ${name}`;
  return readings(sql).flatMap((context) =>
    readCode(what, sql, context, (statements) => {
      const queries = queriesNamed(source, name, statements);
      if (queries.length === 0) return [hazard("unknown", `the text of ${what} could not be found`)];
      return queries.flatMap((query) => readStatement(query, context));
    }),
  );
}

/** Follows EXECUTE and FETCH to the query that they run. */
export function followStored(source: Source, name: string, scope: Scope, walk: Walk): void {
  if (name.includes(HOLE)) return walk.result.hazard("unknown", `it runs a ${NOUNS[source]} named at run time`);
  walk.use({ name }, scope);
  if (!walk.isFirstVisit(`${source} ${name}`, scope)) return;
  const texts = walk.ask(source, { name });
  if (texts?.length === 0) walk.result.flags.add("names-nothing");
  for (const sql of texts ?? []) {
    walk.result.stored.add(sql);
    walk.follow(readStored(source, name, sql), { ...scope, source: "stored" });
  }
}

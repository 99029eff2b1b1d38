/** The code that a statement defines, for a block that goes on to use it before the catalog can show it. */
import type { CreateFunctionStmt, Node } from "libpg-query";
import { readPlpgsql } from "../plpgsql/body.ts";
import type { Code } from "../plpgsql/compile.ts";
import type { StatementReader } from "../plpgsql/dynamic.ts";
import { type Context, type Fact, HOLE, type NestedStatement, type Redefinition } from "./facts.ts";
import { readQuery } from "./query.ts";
import { nameOf, option, parseStatements, unwrap, unwrapAll, words } from "./tree.ts";

function codeOf({ parameters, returnType, is_procedure }: CreateFunctionStmt, source: string): Code {
  const type = words(returnType?.names).at(-1) ?? "void";
  const declared = unwrapAll(parameters, "FunctionParameter").map(({ name = "", argType, mode = "" }) => ({
    name,
    type: argType?.arrayBounds || argType?.pct_type ? "text[]" : words(argType?.names).join("."),
    isOutput: /OUT|TABLE/.test(mode),
  }));
  const plain = type === "trigger" || type === "event_trigger" || type === "void" ? type : "value";
  return { source, parameters: declared, returns: is_procedure ? "void" : returnType?.setof ? "set" : plain };
}

function bodyOf(routine: CreateFunctionStmt, context: Context, read: StatementReader): NestedStatement[] | undefined {
  const { options, sql_body } = routine;
  const language = unwrap(option(options, "language")?.arg, "String")?.sval ?? "sql";
  const source = words(unwrap(option(options, "as")?.arg, "List")?.items).join();
  const { standardStrings } = context;
  if (source.includes(HOLE)) return undefined;
  if (language === "plpgsql") return readPlpgsql(codeOf(routine, source), { standardStrings }, read).statements;
  if (language !== "sql") return undefined;
  const atomic = unwrap(sql_body, "List")?.items?.flatMap((list) => unwrap(list, "List")?.items ?? []);
  const statements = atomic ?? (sql_body ? [sql_body] : parseStatements(source, context));
  return statements.map((statement) => ({ flow: "always", facts: read(statement, { standardStrings }) }));
}

function runsOf(node: Node, context: Context, read: StatementReader): Redefinition["runs"] {
  if ("CreateTrigStmt" in node) {
    const { funcname, whenClause } = node.CreateTrigStmt;
    const call: Fact = { is: "call", via: "function", target: nameOf(words(funcname)) };
    return { mode: "trigger", facts: [call, ...readQuery(whenClause, context)] };
  }
  if (!("CreateFunctionStmt" in node)) return undefined;
  const { options, parameters } = node.CreateFunctionStmt;
  const statements = bodyOf(node.CreateFunctionStmt, context, read);
  // Under settings of its own, a name in it may be in any schema.
  const path: Fact[] = option(options, "set") ? [{ is: "path", schemas: ["*"] }] : [];
  const defaults = readQuery(parameters, context);
  return statements && { mode: "statement", facts: [...path, ...defaults, { is: "block", statements }] };
}

/** Only inside a block, since a statement on its own is in the catalog before the next is read. */
export function withNewCode(facts: Fact[] | undefined, node: Node, context: Context, read: StatementReader) {
  if (!context.variables) return facts;
  try {
    const runs = runsOf(node, context, read);
    return runs ? facts?.map((fact): Fact => (fact.is === "redefine" ? { ...fact, runs } : fact)) : facts;
  } catch {
    return facts;
  }
}

import type { CopyStmt, DoStmt, ExplainStmt, Node } from "libpg-query";
import { messageOf } from "../../../../base/errors.ts";
import { createTable } from "../ddl/create.ts";
import { readDdl } from "../ddl/read.ts";
import { readPlpgsql } from "../plpgsql/body.ts";
import {
  hazard,
  HOLE,
  RELEASES_ADVISORY_LOCKS,
  SESSION,
  STANDALONE,
  INVALIDATES_CACHE,
  WRITE,
  type Context,
  type Fact,
} from "./facts.ts";
import { withNewCode } from "./definitions.ts";
import { guessFacts } from "./fallback.ts";
import { readQuery } from "./query.ts";
import { readSet } from "./settings.ts";
import { noteTermination } from "./termination.ts";
import { dispatch, isOn, option, tableName, tagOf, unwrap, unwrapAll, type Handlers } from "./tree.ts";
import { write } from "./writes.ts";

const CURSOR_WITH_HOLD = 0x20;

const session = (): Fact[] => [SESSION];
const housekeeping = (standalone: boolean | undefined): Fact[] => (standalone ? [SESSION, STANDALONE] : [SESSION]);

function copy({ relation, query, is_from, is_program, filename, whereClause }: CopyStmt, context: Context): Fact[] {
  const facts = readQuery([query, whereClause], context);
  if (relation) facts.push(is_from ? write("insert", relation) : { is: "read", table: tableName(relation) });
  if (is_program) facts.push(hazard("outside", `COPY ${is_from ? "FROM" : "TO"} PROGRAM runs a command on the server`));
  else if (filename !== undefined && !is_from) facts.push(hazard("outside", "COPY TO writes a file on the server"));
  return facts;
}

function explain({ query, options }: ExplainStmt, context: Context): Fact[] {
  if (isOn(options, "analyze")) return readStatement(query, context);
  // Arguments are evaluated all the same, and the planner runs functions that claim to have no side effects.
  if (query && "ExecuteStmt" in query) return readQuery(query, context);
  return readQuery(query, context).flatMap((fact) => (fact.is === "call" ? [{ ...fact, planned: true }] : []));
}

function doBlock({ args }: DoStmt, context: Context): Fact[] {
  const language = unwrap(option(args, "language")?.arg, "String")?.sval ?? "plpgsql";
  const source = unwrap(option(args, "as")?.arg, "String")?.sval ?? "";
  if (language !== "plpgsql") {
    // By convention the name of an untrusted language ends in "u".
    return [hazard(language.endsWith("u") ? "outside" : "unknown", `a DO block in ${language} cannot be followed`)];
  }
  if (source.includes(HOLE)) return [{ is: "run-time-sql", reason: "a DO block is put together at run time" }];
  try {
    return [WRITE, { is: "block", statements: readPlpgsql({ source }, context, readStatement).statements }];
  } catch (error) {
    return guessFacts(source, `a DO block could not be parsed (${messageOf(error)})`);
  }
}

const READERS: Handlers<Fact[], Context> = {
  SelectStmt: (SelectStmt, context) => noteTermination(SelectStmt, readQuery({ SelectStmt }, context), context),
  InsertStmt: (InsertStmt, context) => readQuery({ InsertStmt }, context),
  UpdateStmt: (UpdateStmt, context) => readQuery({ UpdateStmt }, context),
  DeleteStmt: (DeleteStmt, context) => readQuery({ DeleteStmt }, context),
  MergeStmt: (MergeStmt, context) => [WRITE, ...readQuery({ MergeStmt }, context)],
  ReturnStmt: readQuery,
  CallStmt: ({ funccall }, context) => [WRITE, ...readQuery({ FuncCall: funccall }, context)],
  CopyStmt: copy,
  ExplainStmt: explain,
  DoStmt: doBlock,
  TruncateStmt: ({ relations, behavior, restart_seqs }) =>
    unwrapAll(relations, "RangeVar").map((relation) => ({
      ...write("truncate", relation),
      cascade: behavior === "DROP_CASCADE",
      restartsSequences: restart_seqs,
    })),
  CreateTableAsStmt: ({ query, into = {}, objtype, if_not_exists }, context) => [
    ...(into.skipData ? [] : readStatement(query, context)),
    ...createTable(into, objtype, if_not_exists),
  ],

  PrepareStmt: ({ name = "" }) => [SESSION, INVALIDATES_CACHE, { is: "redefine", name, by: "code" }],
  ExecuteStmt: ({ name = "", params }, context) => [
    ...readQuery(params, context),
    { is: "run", source: "prepared", name },
  ],
  DeclareCursorStmt: ({ query, options = 0 }, context) => [
    ...readQuery(query, context),
    { is: "flag", flag: options & CURSOR_WITH_HOLD ? "declares-held-cursor" : "declares-cursor" },
  ],
  FetchStmt: ({ portalname = "" }) => [{ is: "run", source: "cursor", name: portalname }],

  VariableShowStmt: () => [],
  VariableSetStmt: readSet,
  DiscardStmt: ({ target }) =>
    target === "DISCARD_ALL" ? [SESSION, STANDALONE, ...RELEASES_ADVISORY_LOCKS] : [SESSION, INVALIDATES_CACHE],
  TransactionStmt: ({ kind }) => housekeeping(kind?.endsWith("_PREPARED")),
  VacuumStmt: ({ is_vacuumcmd }) => housekeeping(is_vacuumcmd),
  ClusterStmt: ({ relation, indexname }) =>
    indexname ? [SESSION, { is: "clusters", table: tableName(relation), index: indexname }] : housekeeping(!relation),
  ReindexStmt: ({ relation, params }) => housekeeping(!relation || isOn(params, "concurrently")),
  CheckPointStmt: session,
  ClosePortalStmt: session,
  ConstraintsSetStmt: session,
  DeallocateStmt: session,
  ListenStmt: session,
  LockStmt: session,
  NotifyStmt: session,
  UnlistenStmt: session,
  LoadStmt: () => [hazard("outside", "LOAD runs a library's code in the server"), INVALIDATES_CACHE],
};

export function readStatement(node: Node | undefined, context: Context): Fact[] {
  if (!node) return [];
  const facts = dispatch(node, READERS, context) ?? withNewCode(readDdl(node, context), node, context, readStatement);
  return facts ?? [hazard("unknown", `Belay does not know this kind of statement (${tagOf(node)})`)];
}

import { parseSync, type Node, type TransactionStmt } from "libpg-query";
import { messageOf } from "../../../base/errors.ts";
import { decodeExactly, decodeText, encodeText } from "./encoding.ts";
import { type PlainDdl, plainDdlIn } from "./syntax/plain-ddl.ts";
import type { Fact } from "./syntax/facts.ts";
import { guessFacts } from "./syntax/fallback.ts";
import { standardize } from "../../../base/sql-lexer.ts";
import { isLiteralBlind, writesRows } from "./syntax/literal-blind.ts";
import { readStatement } from "./syntax/statement.ts";
import { tagOf, unwrap } from "./syntax/tree.ts";
import type { Dialect, Span, TransactionControl } from "./types.ts";

export interface Statement {
  span: Span;
  /** For the record: cut short, and without the spaces and semicolons around it. */
  text: string;
  control?: TransactionControl;
  /** The prepared statement that it removes, or true for all of them. */
  deallocates?: string | true;
  prepares?: string;
  facts: Fact[];
  /** An INSERT, UPDATE or DELETE. */
  writesRows?: boolean;
  plainDdl?: PlainDdl;
  /** More statements come after it in its query. */
  isFollowed?: boolean;
  /** A COPY FROM STDIN. */
  awaitsData?: boolean;
  /** A function could run it, and so it can be rehearsed. */
  nests?: boolean;
  /** Its facts hold for every statement of the same shape. */
  literalBlind?: boolean;
  standardStrings: boolean;
}

export interface ParsedQuery {
  statements: Statement[];
  /** It could not be parsed here, so the server may well have an error of its own for it. */
  syntaxError: boolean;
}

export const RECORDED_CHARACTERS = 2000;

/** These exchange data with the client, or use a cursor that no rollback winds back. */
const NEEDS_CLIENT = new Set(["CopyStmt", "DeclareCursorStmt", "FetchStmt"]);

export function excerpt(text: string): string {
  const start = text
    .trimStart()
    .slice(0, RECORDED_CHARACTERS)
    .replace(/(?<![\s;])[\s;]+$|[\ud800-\udbff]$/, "");
  // The copy lets go of the whole query, which a slice would keep alive.
  return Buffer.from(start).toString();
}

function controlOf({
  kind,
  chain = false,
  gid = "",
  savepoint_name: savepoint = "",
}: TransactionStmt): TransactionControl | undefined {
  const controls = {
    TRANS_STMT_BEGIN: { kind: "begin" },
    TRANS_STMT_START: { kind: "begin" },
    TRANS_STMT_COMMIT: { kind: "commit", chain },
    TRANS_STMT_ROLLBACK: { kind: "rollback", chain },
    TRANS_STMT_SAVEPOINT: { kind: "savepoint", savepoint },
    TRANS_STMT_RELEASE: { kind: "release", savepoint },
    TRANS_STMT_ROLLBACK_TO: { kind: "rollback-to", savepoint },
    TRANS_STMT_PREPARE: { kind: "prepare", gid },
    TRANS_STMT_COMMIT_PREPARED: { kind: "commit-prepared", gid },
    TRANS_STMT_ROLLBACK_PREPARED: { kind: "rollback-prepared", gid },
  } as const;
  return kind && controls[kind];
}

function protocolFacts(node: Node | undefined): Partial<Statement> {
  if (!node) return {};
  if ("TransactionStmt" in node) return { control: controlOf(node.TransactionStmt) };
  if ("PrepareStmt" in node) return { prepares: node.PrepareStmt.name };
  if ("DeallocateStmt" in node) return { deallocates: node.DeallocateStmt.name ?? true };
  return "DiscardStmt" in node && node.DiscardStmt.target === "DISCARD_ALL" ? { deallocates: true } : {};
}

export const countCharacters = (text: string): number => text.length - (text.match(/[\udc00-\udfff]/g)?.length ?? 0);

export const unreadableAs = ({ clientEncoding }: Dialect): string =>
  `Belay cannot read these bytes as ${clientEncoding}`;

/** Throws for what cannot be parsed. */
export function split(bytes: Buffer, dialect: Dialect): Statement[] {
  const text = decodeExactly(bytes, dialect);
  if (text === undefined) throw new Error(unreadableAs(dialect));
  const standardStrings = dialect.standardConformingStrings;
  const { text: standard, insertions } = standardize(text, standardStrings);
  const { stmts = [] } = parseSync(standard || " ");
  // The parser counts UTF-8 bytes of the rewritten text; a span counts the client's bytes of the original.
  const utf8 = Buffer.from(standard);
  const done = { utf8: 0, standard: 0, insertions: 0, text: 0, bytes: 0, characters: 0 };

  return stmts.map(({ stmt, stmt_location = 0, stmt_len = 0 }, index) => {
    const utf8End = index === stmts.length - 1 ? utf8.length : stmt_location + stmt_len + ";".length;
    let length = utf8.toString("utf8", done.utf8, utf8End).length;
    done.utf8 = utf8End;
    done.standard += length;
    for (let next; (next = insertions[done.insertions]) && next.at < done.standard; done.insertions++) {
      length -= next.length;
    }
    const own = text.slice(done.text, (done.text += length));
    const end = done.bytes + encodeText(own, dialect).length;
    const span = { start: done.bytes, end, charactersBefore: done.characters };
    // A SQL_ASCII server takes each byte for a character.
    done.characters += dialect.serverEncoding === "SQL_ASCII" ? end - done.bytes : countCharacters(own);
    done.bytes = end;
    const facts = readStatement(stmt, { standardStrings });
    return {
      span,
      text: excerpt(own),
      ...protocolFacts(stmt),
      facts,
      writesRows: writesRows(stmt),
      plainDdl: plainDdlIn(stmt),
      isFollowed: index < stmts.length - 1,
      awaitsData: stmt && "CopyStmt" in stmt && stmt.CopyStmt.is_from && stmt.CopyStmt.filename === undefined,
      nests: stmt && !NEEDS_CLIENT.has(tagOf(stmt)) && !unwrap(stmt, "SelectStmt")?.intoClause,
      literalBlind: isLiteralBlind(stmt),
      standardStrings,
    };
  });
}

export function unparsed(bytes: Buffer, dialect: Dialect, why: string): ParsedQuery {
  const text = decodeText(bytes, dialect);
  const statement = {
    span: { start: 0, end: bytes.length, charactersBefore: 0 },
    text: excerpt(text),
    facts: guessFacts(text, `it could not be parsed (${excerpt(why).slice(0, 200)})`),
    standardStrings: dialect.standardConformingStrings,
  };
  return { statements: [statement], syntaxError: true };
}

/** Parses on the calling thread, and never throws. */
export function splitQuery(bytes: Buffer, dialect: Dialect): ParsedQuery {
  try {
    return { statements: split(bytes, dialect), syntaxError: false };
  } catch (error) {
    return unparsed(bytes, dialect, messageOf(error));
  }
}

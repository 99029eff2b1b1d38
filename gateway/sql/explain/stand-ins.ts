/** What a rehearsal needs to know of a statement's form, since all of it has to fit into one transaction. */
import { type Node, parseSync, type RangeVar } from "libpg-query";
import pg from "pg";
import { quotedParts } from "../../../base/sql-lexer.ts";
import { tagOf, unwrap, words } from "../classify/syntax/tree.ts";

/** No later statement depends on these, and some take strong locks or write what no rollback takes back. */
const HOUSEKEEPING = /^(Vacuum|Reindex|Cluster|CheckPoint|Lock|Listen|Unlisten|Notify)Stmt$/;
/** These belong to the rehearsal's own transaction and connection. */
const OWN_SETTINGS = /^(transaction|session characteristics|client_encoding|lock_timeout)/i;

export interface Form {
  isLeftOut?: boolean;
  /** The setting that it changes until the commit. */
  setsLocally?: string;
  /** A temporary table that goes at the commit, as SQL. */
  dropsOnCommit?: string;
  addsLabel?: { type: string; label: string };
  /** For a CONCURRENTLY: the same without, and the name by which a later statement could refer to the index. */
  index?: { plainly: string; name: string; isUnique: boolean };
}

const qualified = (parts: string[]): string => parts.map((part) => pg.escapeIdentifier(part)).join(".");

function onCommit(relation: RangeVar | undefined, action: string | undefined): Form {
  return action === "ONCOMMIT_DROP" ? { dropsOnCommit: qualified(["pg_temp", relation?.relname ?? ""]) } : {};
}

function formOfNode(node: Node, sql: string): Form {
  const plainly = sql.replace(/\bconcurrently\b/i, "");
  if ("VariableSetStmt" in node) {
    const { name = "", is_local } = node.VariableSetStmt;
    return OWN_SETTINGS.test(name) ? { isLeftOut: true } : { setsLocally: is_local ? name : undefined };
  }
  if ("CreateStmt" in node) return onCommit(node.CreateStmt.relation, node.CreateStmt.oncommit);
  if ("CreateTableAsStmt" in node)
    return onCommit(node.CreateTableAsStmt.into?.rel, node.CreateTableAsStmt.into?.onCommit);
  if ("AlterEnumStmt" in node) {
    const { typeName, oldVal, newVal = "" } = node.AlterEnumStmt;
    return oldVal === undefined ? { addsLabel: { type: qualified(words(typeName)), label: newVal } } : {};
  }
  if ("IndexStmt" in node && node.IndexStmt.concurrent)
    return { index: { plainly, name: node.IndexStmt.idxname ?? "", isUnique: node.IndexStmt.unique === true } };
  if ("DropStmt" in node && node.DropStmt.concurrent) {
    const name = words(unwrap(node.DropStmt.objects?.[0], "List")?.items).at(-1) ?? "";
    return { index: { plainly, name, isUnique: false } };
  }
  return { isLeftOut: HOUSEKEEPING.test(tagOf(node)) };
}

/** For a statement that is known to parse. */
export function formOf(sql: string): Form {
  const node = /^(insert|update|delete|select|with|copy|do)\b/i.test(sql) ? undefined : parseSync(sql).stmts?.[0]?.stmt;
  return node ? formOfNode(node, sql) : {};
}

/** Postgres lets no transaction use an enum label that it has added. This puts older labels in the place of such ones. */
export function withLabels(sql: string, standIns: ReadonlyMap<string, string>): string {
  const literals = new Map([...standIns].map(([label, old]) => [pg.escapeLiteral(label), pg.escapeLiteral(old)]));
  let [result, copied] = ["", 0];
  for (const { kind, start, end } of quotedParts(sql, true)) {
    const part = sql.slice(start, end);
    const tag = kind === "dollar-string" ? part.slice(0, part.indexOf("$", 1) + 1) : undefined;
    const body = tag && tag + withLabels(part.slice(tag.length, -tag.length), standIns) + tag;
    result += sql.slice(copied, start) + (body ?? literals.get(part) ?? part);
    copied = end;
  }
  return result + sql.slice(copied);
}

import type { Node } from "libpg-query";
import type { Context, Fact } from "../syntax/facts.ts";
import { readQuery } from "../syntax/query.ts";
import { descendants, dispatch, tableName, tagOf } from "../syntax/tree.ts";
import { ALTERS } from "./alter.ts";
import { CREATES } from "./create.ts";
import { DROPS } from "./drop.ts";
import { ownReferences } from "./own.ts";
import { readRights } from "./rights.ts";

const READERS = { ...CREATES, ...ALTERS, ...DROPS };

/** These only store their queries. Elsewhere an expression may run at once, on the rows that are already there. */
const STORES_CODE = new Set(["ViewStmt", "RuleStmt", "CreateFunctionStmt", "CreatePolicyStmt", "AlterPolicyStmt"]);

function involved(node: Node, context: Context): Fact[] {
  const calls = readQuery(node, context).filter(({ is }) => is === "call");
  const tables = [...descendants(node)].filter((each) => "relname" in each);
  return [...calls, ...tables.map((table): Fact => ({ is: "mention", table: tableName(table) }))];
}

/** Undefined for a statement that is not a known schema change. */
export function readDdl(node: Node, context: Context): Fact[] | undefined {
  const facts = dispatch(node, READERS, undefined);
  return (
    facts && [
      ...ownReferences(node),
      ...(STORES_CODE.has(tagOf(node)) ? [] : involved(node, context)),
      ...facts,
      ...readRights(node),
    ]
  );
}

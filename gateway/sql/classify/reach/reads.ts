import type { TableName } from "../../../../oracle/effect.ts";
import { type Relation, matchesOf } from "../catalog.ts";
import { hasHole, OWN_SCHEMA, PRIVATE_TABLES, type Name } from "../syntax/facts.ts";
import { readCode } from "./code.ts";
import { nameOfTable, onName, onTable, subjectOf } from "./result.ts";
import { followRoutineById } from "./routines.ts";
import type { Scope, Walk } from "./walk.ts";

/** Views and security definers are held to their owners' policies, so only the agent's own exemption is trusted. */
export function followPolicies(relation: Relation, commands: string, scope: Scope, walk: Walk): void {
  if (!relation.policiesApply && !scope.nested && !scope.printed) return;
  const inner: Scope = {
    ...scope,
    printed: true,
    source: "stored",
    mode: scope.mode === "trigger" ? "trigger" : "policy",
  };
  for (const { command, expression } of relation.policies) {
    if (command !== "*" && !commands.includes(command)) continue;
    walk.follow(readCode("a policy", `select ${expression}`, walk), inner);
  }
}

export function followViewQuery(view: Relation, scope: Scope, walk: Walk, through: TableName[] = []): void {
  const inner: Scope = { ...scope, printed: true, source: "stored" };
  for (const fact of view.query === null ? [] : readCode("a view", view.query, walk)) {
    if (fact.is === "read") followRead(fact.table, "read", inner, walk, [...through, nameOfTable(view)]);
    else walk.follow([fact], inner);
  }
}

export function followRead(
  name: Name,
  use: "read" | "refresh",
  scope: Scope,
  walk: Walk,
  through: TableName[] = [],
): void {
  // It may be a view, with anything behind it.
  if (hasHole(name)) return walk.result.mayWriteAnywhere();
  walk.use(name, scope);
  const family = walk.ask("relation", { ...walk.locate(name, scope), use });
  if (!family) return;
  const isReported = scope.mode === "statement";
  if (family.matches.length === 0) {
    walk.result.flags.add("names-nothing");
    if (isReported) walk.result.effect({ op: "select", ...onName(name), exempt: true });
  }
  for (const relation of matchesOf(family)) {
    if (!walk.isFirstVisit(`${use} ${relation.oid} ${scope.printed}`, scope)) continue;
    if (relation.schema === OWN_SCHEMA && PRIVATE_TABLES.includes(relation.name))
      walk.result.hazard("forbidden", `${subjectOf(relation)} holds Belay's records, which no run may read`);
    if (isReported) walk.result.effect({ op: "select", ...onTable(relation, through), exempt: relation.temporary });
    followViewQuery(relation, scope, walk, through);
    // A locking read is also held to the policies for UPDATE.
    followPolicies(relation, "rw", scope, walk);
    for (const oid of relation.casts) followRoutineById(oid, scope, walk, family);
  }
}

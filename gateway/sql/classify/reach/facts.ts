import { judgeChange, judgeClustering, judgeMention } from "../ddl/judge.ts";
import { judgeAccessChange, judgeOpening, judgeRoleChange } from "../ddl/rights.ts";
import type { Fact, NestedStatement } from "../syntax/facts.ts";
import { followRead } from "./reads.ts";
import { followCall } from "./routines.ts";
import { isLeftToProbe, judgeBuiltFromSettings, judgeRunTimeSql, judgeSetval } from "./run-time.ts";
import { followStored } from "./stored.ts";
import type { Scope, Walk } from "./walk.ts";
import { followWrite } from "./writes.ts";

function followBlock(statements: NestedStatement[], outer: Scope, walk: Walk): void {
  const temporaries = new Set<string>();
  const scope = { ...outer, nested: true, temporaries };
  const repeated = statements.flatMap(({ flow, facts }) => (flow === "loop" ? facts : []));

  for (const { flow, facts } of statements) {
    // On its second time round, a loop's first statement comes after its last.
    if (flow === "loop")
      for (const fact of repeated.splice(0)) if (fact.is === "redefine") followFact(fact, scope, walk);
    walk.follow(facts, scope);
    for (const fact of facts) {
      if (fact.is !== "change" || fact.object.member) continue;
      if (fact.op === "drop") temporaries.delete(fact.object.name);
      else if (fact.temporary && flow === "always") temporaries.add(fact.object.name);
    }
  }
}

export function followFact(fact: Fact, scope: Scope, walk: Walk): unknown {
  if (isLeftToProbe(fact, scope, walk)) return undefined;
  switch (fact.is) {
    case "read":
      return followRead(fact.table, fact.refreshes ? "refresh" : "read", scope, walk);
    case "write":
      return followWrite(fact, scope, walk);
    case "call":
      return followCall(fact, scope, walk);
    case "change":
      return judgeChange(fact, scope, walk);
    case "opens":
      return judgeOpening(fact, scope, walk);
    case "changes-role":
      return judgeRoleChange(fact, walk);
    case "changes-access":
      return judgeAccessChange(fact, walk);
    case "sets-sequence":
      return judgeSetval(fact.name, scope, walk);
    case "built-from-settings":
      return judgeBuiltFromSettings(fact, scope, walk);
    case "one-of":
      return walk.follow(fact.facts, scope);
    case "names-grantee":
      return undefined;
    case "sets":
      return walk.result.settings.changed.add(fact.setting);
    case "run-time-sql":
      return judgeRunTimeSql(fact, scope, walk);
    case "mention":
      return judgeMention(fact.table, scope, walk);
    case "clusters":
      return judgeClustering(fact, scope, walk);
    case "run":
      return followStored(fact.source, fact.name, scope, walk);
    case "block":
      return followBlock(fact.statements, scope, walk);
    case "redefine":
      return walk.redefine(fact);
    case "path":
      return walk.addSchemas(fact.schemas);
    case "hazard":
      return fact.ofSchema
        ? walk.result.schemaHazard(fact.kind, fact.reason)
        : walk.result.hazard(fact.kind, fact.reason);
    case "effect":
      return walk.result.effect(fact.effect);
    case "kind":
      return walk.result.atLeast(fact.kind);
    case "flag":
      return walk.result.flags.add(fact.flag);
  }
}

import { judgeChange, judgeMention } from "../ddl/judge.ts";
import { judgeAccessChange, judgeOpening, judgeRoleChange } from "../ddl/rights.ts";
import type { Fact, NestedStatement } from "../syntax/facts.ts";
import { followRead } from "./reads.ts";
import { followCall } from "./routines.ts";
import { followStored } from "./stored.ts";
import type { Scope, Walk } from "./walk.ts";
import { followWrite } from "./writes.ts";

export function followSteps(steps: NestedStatement[], outer: Scope, walk: Walk): void {
  const temporaries = new Set<string>();
  const scope = { ...outer, nested: true, temporaries };
  const repeated = steps.flatMap(({ flow, facts }) => (flow === "loop" ? facts : []));

  for (const { flow, facts } of steps) {
    // On its second time round, a loop's first step comes after its last.
    if (flow === "loop") for (const fact of repeated.splice(0)) if (fact.is === "redefine") follow(fact, scope, walk);
    followFacts(facts, scope, walk);
    for (const fact of facts) {
      if (fact.is !== "change" || fact.object.member) continue;
      if (fact.op === "drop") temporaries.delete(fact.object.name);
      else if (fact.temporary && flow === "always") temporaries.add(fact.object.name);
    }
  }
}

function follow(fact: Fact, scope: Scope, walk: Walk): unknown {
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
      return walk.findings.setsSequences.add(fact.name);
    case "mention":
      return judgeMention(fact.table, scope, walk);
    case "run":
      return followStored(fact.source, fact.name, scope, walk);
    case "block":
      return followSteps(fact.steps, scope, walk);
    case "redefine":
      return walk.redefined.set(fact.name, fact.by);
    case "path":
      return walk.addSchemas(fact.schemas);
    case "hazard":
      return walk.findings.hazard(fact.kind, fact.reason);
    case "effect":
      return walk.findings.effect(fact.effect);
    case "kind":
      return walk.findings.atLeast(fact.kind);
    case "flag":
      return walk.findings.flags.add(fact.flag);
  }
}

export function followFacts(facts: readonly Fact[], scope: Scope, walk: Walk): void {
  for (const fact of facts) follow(fact, scope, walk);
}

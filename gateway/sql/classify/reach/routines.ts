import { type Family, type Routine, matchesOf } from "../catalog.ts";
import { readTemplates } from "../plpgsql/dynamic.ts";
import { display, hasHole, HOLE, OWN_SCHEMA, WRITE, type Call, type Fact } from "../syntax/facts.ts";
import { guardSetting, splitPath } from "../syntax/settings.ts";
import { readStatement } from "../syntax/statement.ts";
import { isHarmlessExtension, judgeCompiled, queryArguments } from "./builtins.ts";
import { readCode, readRoutine } from "./code.ts";
import type { Scope, Walk } from "./walk.ts";

type Arguments = Pick<Call, "texts" | "templates">;

/** The same call of `setval` needs a stand-in in each text that has it. */
const siteOf = ({ source }: Scope) => (typeof source === "object" ? source.oid : source);

function scopeInside(routine: Routine, outer: Scope): Scope {
  const { settings, definer, atomic } = routine;
  const own = settings.search_path === undefined ? outer.path : splitPath(settings.search_path);
  const role = settings.role ?? definer;
  // Under another role, `$user` is another schema, and other schemas are open to it.
  const path = role ? [...(own ?? ["$session"]), ...(own === undefined || own.includes("$user") ? [role] : [])] : own;
  const mode = outer.mode === "trigger" ? "trigger" : "statement";
  return {
    mode,
    nested: true,
    path: path && [...new Set(path)],
    printed: atomic !== null,
    source: routine,
    role: role ?? outer.role,
  };
}

/** A function that is handed a query is never a read, since that would hang on the value of a literal. */
function queriesPassed(routine: Routine, { templates }: Arguments, walk: Walk): Fact[] | undefined {
  const reason = `${routine.name} runs SQL that is known only at run time`;
  return queryArguments(routine, templates)?.flatMap((texts): Fact[] => {
    if (texts === null) return [{ is: "run-time-sql", reason }];
    if (!texts.join().includes(HOLE))
      return [WRITE, ...texts.flatMap((sql) => readCode(`the query given to ${routine.name}`, sql, walk))];
    return [
      { is: "run-time-sql", reason, unknown: "reads" },
      ...readTemplates(texts, reason, walk, readStatement).flat(),
    ];
  });
}

export function followRoutine(routine: Routine, scope: Scope, walk: Walk, given: Arguments = {}): void {
  const { result } = walk;
  const { oid, language, volatile, settings } = routine;
  const name = `function ${display(routine)}`;
  if (scope.planned && volatile) return;
  if (routine.schema === OWN_SCHEMA && !walk.scratch.isHere)
    return result.hazard("forbidden", `${name} belongs to Belay`);
  if (!walk.isFirstVisit(`routine ${oid} ${JSON.stringify(given)} ${given.texts && siteOf(scope)}`, scope)) return;
  for (const used of routine.uses) followRoutineById(used, scope, walk);
  walk.follow(Object.keys(settings).flatMap(guardSetting), scope);
  for (const setting of Object.keys(settings)) result.settings.changed.add(setting);

  if (routine.builtin || language === "c" || language === "internal") {
    const facts = queriesPassed(routine, given, walk) ?? judgeCompiled(routine, given.texts);
    return walk.follow(facts, { ...scope, printed: false });
  }
  if (language !== "sql" && language !== "plpgsql") {
    if (routine.trusted) return result.hazard("unknown", `${name} is written in ${language}, which Belay cannot read`);
    return result.hazard("outside", `${name} is written in ${language}, which can reach outside the database`);
  }
  if (!volatile && isHarmlessExtension(routine)) return;
  result.routines.set(oid, routine.atomic ?? routine.source);
  walk.follow([{ is: "block", statements: readRoutine(routine, walk).statements }], scopeInside(routine, scope));
}

export function followRoutineById(oid: number, scope: Scope, walk: Walk, family?: Family): void {
  const sentAlong = family?.routines[oid];
  const routines = sentAlong ? [sentAlong] : walk.ask("routine", { oid });
  if (routines?.length === 0) walk.result.hazard("unknown", `the function with OID ${oid} could not be found`);
  for (const routine of routines ?? []) followRoutine(routine, scope, walk);
}

function endsScratchSessions({ view, database }: NonNullable<Call["sessionsOf"]>, scope: Scope, walk: Walk): boolean {
  if (!walk.scratch.mayDiscard(database ?? walk.scratch.connectedTo)) return false;
  // A view of the agent's could go by the same name and list any process.
  const family = walk.ask("relation", { ...walk.locate(view, scope), use: "read" });
  return family !== undefined && matchesOf(family).every(({ schema }) => schema === "pg_catalog");
}

/** Types are not worked out, so a call is taken to reach every overload of its name. */
export function followCall(
  { via, target, texts, templates, planned, sessionsOf }: Call,
  outer: Scope,
  walk: Walk,
): void {
  const scope = planned ? { ...outer, planned } : outer;
  if (hasHole(target)) {
    if (via === "function")
      walk.follow([{ is: "run-time-sql", reason: "it calls a function that is named only at run time" }], scope);
    return;
  }
  if (via !== "field" && via !== "row-field") walk.use(target, scope);
  if (via === "function" && target.schema === OWN_SCHEMA && !planned && !walk.scratch.isHere) {
    return walk.result.hazard("forbidden", `function ${display(target)} belongs to Belay`);
  }
  const answer = walk.ask("call", { ...walk.locate(target, scope), via });
  if (via === "function" && answer?.exists === false) walk.result.flags.add("names-nothing");
  const isExcused = sessionsOf !== undefined && endsScratchSessions(sessionsOf, scope, walk);
  for (const routine of answer?.routines ?? []) {
    if (isExcused && routine.builtin) walk.result.atLeast("session");
    else followRoutine(routine, scope, walk, { texts, templates });
  }
}

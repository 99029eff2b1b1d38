/** What only running a statement can show: SQL that is built at run time, and the values that `setval` is given. */
import { mayHoldData, meetsRenamed } from "../ddl/losses.ts";
import { readWithSettings } from "../plpgsql/dynamic.ts";
import { type BuiltFromSettings, type Fact, hasHole, HOLE, type RoleChange, type RunTimeSql } from "../syntax/facts.ts";
import { readStatement } from "../syntax/statement.ts";
import { isHarmlessExtension, MOVES_SEQUENCE, OPEN_TO_ALL } from "./builtins.ts";
import { followRoutine } from "./routines.ts";
import type { Scope, Walk } from "./walk.ts";

/**
 * A stand-in can go into the statement's own text, and into a routine that the role may replace. A trigger would call the
 * real one at the commit or in the drill.
 */
function takesStandIn({ source, mode }: Scope, walk: Walk): boolean {
  if (walk.probing === "never" || mode !== "statement" || source === "stored" || (source && !source.owned))
    return false;
  if (source) walk.result.probe.routines.add(source.oid);
  return true;
}

export function judgeSetval(sequence: string | null, scope: Scope, walk: Walk): void {
  const { result } = walk;
  result.atLeast("write");
  if (sequence === null) result.probe.setsAny = true;
  else result.setsSequences.add(sequence);
  if (!takesStandIn(scope, walk)) result.hazard("outside", MOVES_SEQUENCE);
}

/** How the SQL could act outside its transaction, if it could. */
function meansOf(unknown: RunTimeSql["unknown"], { role }: Scope, walk: Walk): string | undefined {
  const key = `${role} ${unknown}`;
  if (walk.means.has(key)) return walk.means.get(key);
  // The routines to look into may build SQL themselves, and ask the same again.
  walk.means.set(key, undefined);
  const { rights = [], routines = [] } = walk.ask("means", { role, unknown }) ?? {};
  const aside = walk.aside();
  for (const routine of routines) {
    const mode = routine.returns.endsWith("trigger") ? "trigger" : "statement";
    followRoutine(routine, { mode, nested: true, role }, aside);
  }
  for (const oid of aside.result.probe.routines) walk.result.probe.routines.add(oid);
  const reached = aside.result.hazards.find(({ kind }) => kind === "outside" || kind === "unknown");
  const means = rights[0]
    ? `the role ${rights[0]}`
    : reached && `the role can reach code of which this holds: ${reached.reason}`;
  walk.means.set(key, means);
  return means;
}

function leaveToProbe(scope: Scope, walk: Walk): void {
  const { source } = scope;
  walk.result.probe.observes = true;
  walk.result.mayDoAnything();
  if (typeof source === "object" && /setval/i.test(source.source)) judgeSetval(null, scope, walk);
}

export function judgeRunTimeSql({ reason, unknown, guesses = [] }: RunTimeSql, scope: Scope, walk: Walk): void {
  if (walk.probing !== "done") walk.follow(guesses, scope);
  if (walk.probing === "never") return walk.result.hazard("unknown", reason);
  const routine = typeof scope.source === "object" ? scope.source : undefined;
  const [named] = OPEN_TO_ALL.exec(routine?.source ?? "") ?? [];
  // PostGIS builds its DDL from names that it has checked, and quotes or looks up each.
  const known = routine && isHarmlessExtension(routine) ? "names" : unknown;
  const mayRunAnyText = known === "catalog-names" && !meansOf(undefined, scope, walk);
  const means = named ? `its code names ${named}` : !mayRunAnyText && meansOf(known, scope, walk);
  if (means) walk.result.hazard("unknown", `${reason}, and could act outside the transaction, since ${means}`);
  else leaveToProbe(scope, walk);
}

/** Where a probe may not run the SQL unread, the settings' present values let it be read. */
export function judgeBuiltFromSettings(fact: BuiltFromSettings, scope: Scope, walk: Walk): void {
  const mayRunUnread = walk.probing !== "never" && !meansOf(undefined, scope, walk);
  // A trigger may fire later, under other settings.
  if (mayRunUnread || scope.mode !== "statement") return walk.follow(fact.otherwise, scope);
  const values = walk.ask("settings", { names: fact.names });
  if (!values) return;
  for (const name of fact.names) walk.result.settings.relied.add(name);
  const context = { standardStrings: walk.standardStrings, variables: new Set<string>() };
  walk.follow(readWithSettings(fact, values, context, readStatement), scope);
}

const mayBeRefused = (fact: Fact): boolean =>
  fact.is === "write"
    ? fact.op === "truncate" || fact.noWhere === true
    : fact.is === "opens" || (fact.is === "change" && mayHoldData(fact));

/** An installer often changes Belay's login only in a branch that a setting switches off. */
const mayBePassedOver = ({ role, leavesTrace }: RoleChange, { nested }: Scope, { ownRoles }: Walk): boolean =>
  nested && leavesTrace === true && (role === null || ownRoles.includes(role));

/** Whether a rule could judge the fact otherwise if it knew the name or the text that is given at run time. */
function isUncertain(fact: Fact, scope: Scope, walk: Walk): boolean {
  if (fact.is === "one-of") return fact.facts.some(mayBeRefused);
  if (fact.is === "read" || fact.is === "opens") return hasHole(fact.table);
  if (fact.is === "write") return hasHole(fact.table) && mayBeRefused(fact);
  if (fact.is === "changes-role") return fact.role?.includes(HOLE) === true || mayBePassedOver(fact, scope, walk);
  if (fact.is !== "change") return fact.is === "names-grantee";
  return JSON.stringify(fact.object).includes(HOLE) || (mayHoldData(fact) && meetsRenamed(fact, scope, walk));
}

/** Asks for a probe to find the object that is named at run time. True once its findings stand for the fact. */
export function isLeftToProbe(fact: Fact, scope: Scope, walk: Walk): boolean {
  // A trigger runs for every write, and what it writes is measured anyway.
  if (walk.probing === "never" || scope.mode !== "statement" || !isUncertain(fact, scope, walk)) return false;
  if (meansOf(fact.is === "read" ? "reads" : "names", scope, walk)) return false;
  leaveToProbe(scope, walk);
  // A missing WHERE shows in the text, also where the table turns out to have a single row.
  if (fact.is === "write" && fact.noWhere) walk.result.probe.lacksWhere = true;
  // Both the probe and the real statement are checked for a change of any role.
  if (fact.is === "changes-role") return true;
  // A probe names only tables and what is dropped, so any other change keeps its fact.
  return walk.probing === "done" && (fact.is !== "change" || mayHoldData(fact));
}

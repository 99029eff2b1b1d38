import type { Effect } from "../../../../oracle/effect.ts";
import { type FoundObject, type ObjectReport, type Question, matchesOf } from "../catalog.ts";
import { onName, onTable, subjectOf } from "../reach/result.ts";
import { followRoutineById } from "../reach/routines.ts";
import type { Scope, Walk } from "../reach/walk.ts";
import {
  type Clustering,
  display,
  hasHole,
  HOLE,
  OWN_SCHEMA,
  type Name,
  type ObjectName,
  type SchemaChange,
} from "../syntax/facts.ts";
import { judgeLosses, mayHoldData, meetsRenamed, noteRenamedColumn } from "./losses.ts";
import { isOwnObject } from "./own.ts";
import { judgeOpening } from "./rights.ts";

const VERBS = { create: "creating", alter: "changing", drop: "dropping" };
const RELATION_TYPES = /^((foreign )?table|(materialized )?view)$/;
const TABLE_COMMANDS = /TABLE|INDEX|INTO|GRANT|REVOKE|COMMENT|LABEL|TRIGGER|POLICY|RULE/;

type About = Pick<Effect, "subject" | "table" | "parents">;

function about(object: ObjectName, found?: Pick<FoundObject, "schema" | "table">): About {
  const placed = { schema: found?.schema ?? object.schema, name: object.name };
  const whole: About = found?.table
    ? onTable(found.table)
    : { ...(RELATION_TYPES.test(object.type) && onName(placed)), subject: `${object.type} ${display(placed)}`.trim() };
  if (!object.member) return whole;
  const member = `${object.member.type} ${display({ name: object.member.name })}`.trim();
  return { ...whole, subject: `${member} of ${whole.subject}` };
}

function report({ op, risk }: SchemaChange, what: About, isLasting: boolean, { result }: Walk): void {
  result.effect({ op, ...what, exempt: !isLasting });
  if (!isLasting) return;
  if (risk) result.schemaHazard(risk.kind, `${what.subject} ${risk.reason}`);
  else result.schemaHazard("schema", `${VERBS[op]} ${what.subject} changes the schema`);
}

/** For an object that the catalog cannot be asked about: it is taken to exist, to last, and to hold what it can. */
function assumeTheWorst(change: SchemaChange, walk: Walk): void {
  const what = about(change.object);
  if (change.replaces && !change.temporary) walk.result.effect({ op: "alter", ...what });
  if (!mayHoldData(change)) return report(change, what, !change.temporary, walk);
  walk.result.effect({ op: "drop", ...what, dropsData: true, ...(!change.dropsData && { assumed: true }) });
  walk.result.schemaHazard("uncaptured", `dropping ${what.subject} may destroy data of which no image is kept`);
}

function judgeCreation(change: SchemaChange, { found, homes }: ObjectReport, walk: Walk): void {
  const { object, temporary, ifNotExists } = change;
  if (temporary) return report(change, about(object, { schema: "pg_temp", table: null }), false, walk);
  if (homes.includes(OWN_SCHEMA)) walk.result.hazard("forbidden", `schema ${OWN_SCHEMA} belongs to Belay`);
  const [home = null] = homes.length === 1 ? homes : [];
  const isPresent = ifNotExists && homes.length <= 1 && found.some(({ schema }) => home === null || schema === home);
  report(change, about(object, { schema: home, table: null }), !isPresent && home !== "pg_temp", walk);
}

function judgeExisting(change: SchemaChange, answer: ObjectReport, walk: Walk): void {
  const { op, object, adds, ifNotExists } = change;
  if (answer.reachesBelay || answer.found.some(({ schema }) => schema === OWN_SCHEMA)) {
    walk.result.hazard("forbidden", `${VERBS[op]} ${about(object).subject} reaches objects that belong to Belay`);
  }
  // If it is missing, the server does nothing or reports its own error.
  if (answer.found.length === 0) report(change, about(object), false, walk);
  const reported = judgeLosses(change, answer, walk);
  for (const found of answer.found) {
    const isMoot = op === "create" || adds ? ifNotExists && found.hasMember : op === "drop" && !found.hasMember;
    const what = about(object, found);
    const isLasting = !found.temporary && !isMoot;
    // The name may now find the lasting table that the temporary one hid.
    if (found.temporary && op === "drop" && !object.member) walk.addSchemas(["$session"]);
    if (reported.has(what.subject)) continue;
    if (isLasting && change.dropsData) assumeTheWorst(change, walk);
    if (!isLasting || !change.dropsData || change.risk) report(change, what, isLasting, walk);
  }
}

/** Routines are looked up by name alone, so a new overload counts too. */
function judgeReplacement({ object, temporary }: SchemaChange, { found, homes }: ObjectReport, walk: Walk): void {
  for (const existing of found) {
    const isInPlace = object.member ? existing.hasMember : !temporary && homes.includes(existing.schema ?? "");
    if (isInPlace && !existing.temporary) walk.result.effect({ op: "alter", ...about(object, existing) });
  }
}

function followEventTriggers({ object }: SchemaChange, scope: Scope, walk: Walk): void {
  for (const { tags, routine } of walk.ask("event-triggers", {}) ?? []) {
    const mayFire = !tags || object.type !== "table" || tags.some((tag) => TABLE_COMMANDS.test(tag));
    if (mayFire) followRoutineById(routine, { ...scope, mode: "trigger" }, walk);
  }
}

function intentOf({ op, object, cascade, ifNotExists, replaces }: SchemaChange): Question<"object">["intent"] {
  if (op === "drop") return cascade ? "cascade" : "restrict";
  return op === "create" && !object.member && !ifNotExists && !replaces ? "create" : undefined;
}

export function judgeChange(change: SchemaChange, scope: Scope, walk: Walk): void {
  const { op, object } = change;
  walk.result.flags.add("invalidates-cache");
  if (walk.scratch.excuses(change)) {
    walk.result.flags.add("writes-scratch");
    // Its undo drops it, so it is on record, and a rule can object to it.
    if (walk.scratch.ownChange([change])?.op === "create") walk.result.effect({ op, ...about(object) });
    return walk.result.atLeast("session");
  }
  if (walk.scratch.isRenamedInto(change)) {
    walk.result.hazard("forbidden", `database ${object.name} may not be given the name of a scratch database`);
  }
  if (walk.scratch.isCopiedInto(change))
    walk.result.hazard("forbidden", `scratch database ${object.name} may be a copy only of another scratch database`);
  walk.result.atLeast("write");
  const doubt = object.type === "database" && walk.scratch.doubtAbout(object.name);
  if (doubt) walk.result.hazard("outside", `the run created database ${object.name}, but ${doubt}`);
  if (isOwnObject(object)) walk.result.hazard("forbidden", `${about(object).subject} belongs to Belay`);
  if (change.risk?.kind !== "outside") followEventTriggers(change, scope, walk);

  const isMoved = meetsRenamed(change, scope, walk);
  noteRenamedColumn(change, walk);
  const isUnnamed = hasHole(object) || JSON.stringify([object.member, object.signature]).includes(HOLE);
  if (change.unlisted || isUnnamed || isMoved) return assumeTheWorst(change, walk);

  const answer = walk.ask("object", { ...object, ...walk.locate(object, scope), intent: intentOf(change) });
  if (!answer) assumeTheWorst(change, walk);
  else if (op === "create" && !object.member) judgeCreation(change, answer, walk);
  else judgeExisting(change, answer, walk);
  for (const {
    table: { schema, name },
    name: policy,
  } of object.member?.type === "policy" ? [] : (answer?.policies ?? []))
    judgeOpening({ is: "opens", by: "dropped-policy", table: { schema, name }, policy }, scope, walk);
  if (answer && change.replaces) judgeReplacement(change, answer, walk);
}

/** It is only maintenance if the index is marked already. A partitioned table's has to run outside a transaction. */
export function judgeClustering({ table, index }: Clustering, scope: Scope, walk: Walk): void {
  if (walk.scratch.isHere) return;
  const object = { type: "table", ...table };
  const member = { type: "clustered index", name: index };
  const found = hasHole(table)
    ? undefined
    : walk.ask("object", { ...object, ...walk.locate(table, scope), member })?.found;
  if (hasHole(table) || found?.some((one) => !one.hasMember && one.table?.kind !== "p"))
    judgeChange({ is: "change", op: "alter", object }, scope, walk);
}

/** A foreign key to one of Belay's tables, or a child of one, would interfere with it. */
export function judgeMention(table: Name, scope: Scope, walk: Walk): void {
  const family =
    hasHole(table) || walk.scratch.isHere
      ? undefined
      : walk.ask("relation", { ...walk.locate(table, scope), use: "name" });
  for (const relation of family ? matchesOf(family) : []) {
    if (relation.schema === OWN_SCHEMA) walk.result.hazard("forbidden", `${subjectOf(relation)} belongs to Belay`);
  }
}

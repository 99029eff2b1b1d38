import type { Family, Relation, Trigger } from "../catalog.ts";
import { display, OWN_SCHEMA, type Write } from "../syntax/facts.ts";
import { columnsSetByCompiled } from "./builtins.ts";
import { readRoutine, readRule } from "./code.ts";
import { onTable, subjectOf } from "./result.ts";
import { followPolicies } from "./reads.ts";
import { followRoutineById } from "./routines.ts";
import type { Scope, Walk } from "./walk.ts";

interface Place {
  relation: Relation;
  family: Family;
  scope: Scope;
  walk: Walk;
}

const SYSTEM_SCHEMAS = new Set(["pg_catalog", "information_schema"]);
const POLICY_COMMANDS = { insert: "ra", update: "rw", delete: "rd", truncate: "" };
const NO_ACTION = new Set(["a", "r"]);

/** Some migrations do this around a backfill. `belay.index_objections` says when it loses nothing. */
const switchesIndexes = ({ relation, scope }: Place, { op, sets }: Write): boolean =>
  display(relation) === "pg_catalog.pg_index" &&
  !scope.nested &&
  op === "update" &&
  sets?.length === 1 &&
  sets[0]?.column === "indisready";

function judgeTable(place: Place, write: Write): void {
  const [{ relation }, { result }, { restartsSequences }] = [place, place.walk, write];
  const subject = subjectOf(relation);
  if (switchesIndexes(place, write)) {
    result.flags.add("switches-indexes").add("invalidates-cache");
    return result.schemaHazard("uncaptured", `no image is kept of the system ${subject}`);
  }
  if (relation.schema === OWN_SCHEMA) return result.hazard("forbidden", `${subject} belongs to Belay`);
  if (relation.schema === "pg_catalog" && relation.name.startsWith("pg_auth"))
    return result.hazard("forbidden", `${subject} holds the password and rights of Belay's own login`);
  if (SYSTEM_SCHEMAS.has(relation.schema))
    return result.hazard("uncaptured", `no image is kept of the system ${subject}`);
  if (relation.kind === "f") return result.hazard("outside", `the rows of ${subject} are stored outside this database`);
  if (relation.temporary) return;
  if (relation.kind === "r" && !relation.writing?.armed) result.unarmed.add(relation.oid);
  if (restartsSequences)
    result.schemaHazard("uncaptured", `RESTART IDENTITY keeps no image of the sequences of ${subject}`);
}

function columnsSetBy(trigger: Trigger, { family, walk }: Place): string[] | "all" {
  const routine = family.routines[trigger.routine];
  if (!routine) return "all";
  return routine.language === "plpgsql" ? readRoutine(routine, walk).sets : columnsSetByCompiled(routine, trigger);
}

/** Follows the triggers that the write fires, and returns the columns that they set in an updated row. */
function followTriggers(place: Place, { op }: Write): string[] | "all" {
  const { relation, family, scope, walk } = place;
  const inner: Scope = { ...scope, mode: "trigger" };
  // An update that moves a row to another partition is a delete and an insert.
  const mayMove = op === "update" && relation.parents.length > 0;
  const sets: (string[] | "all")[] = [];
  for (const trigger of relation.writing?.triggers ?? []) {
    const { events, timing, forEachRow, routine, condition } = trigger;
    if (!events.includes(op) && !(mayMove && forEachRow)) continue;
    followRoutineById(routine, inner, walk, family);
    for (const oid of condition) followRoutineById(oid, scope, walk, family);
    if (op === "update" && events.includes(op) && timing === "before" && forEachRow)
      sets.push(columnsSetBy(trigger, place));
  }
  return sets.includes("all") ? "all" : sets.flat();
}

/** Returns whether a rule takes the place of the write. */
export function followRules(relation: Relation, { op }: Pick<Write, "op">, scope: Scope, walk: Walk): boolean {
  const rules = relation.writing?.rules.filter(({ event }) => event === op) ?? [];
  if (walk.isFirstVisit(`rules ${relation.oid} ${op}`, scope)) {
    const inner: Scope = {
      ...scope,
      printed: true,
      source: "stored",
      mode: scope.mode === "trigger" ? "trigger" : "rule",
    };
    for (const { definition } of rules) walk.follow(readRule(definition, walk), inner);
  }
  return rules.some(({ replaces }) => replaces);
}

function followForeignKeys(place: Place, write: Write, changed: string[] | "all"): void {
  const scope: Scope = write.op === "truncate" ? place.scope : { ...place.scope, mode: "trigger" };
  for (const { relation: oid, keys, columns, onUpdate, onDelete } of place.relation.writing?.referencedBy ?? []) {
    const relation = place.family.relations[oid];
    if (!relation) continue;
    if (write.op === "truncate") {
      if (write.cascade) spreadTo({ ...place, relation }, { ...write, only: relation.kind !== "p" });
      continue;
    }
    const action = write.op === "delete" ? onDelete : onUpdate;
    const keyChanges = write.op === "delete" || changed === "all" || keys.some((key) => changed.includes(key));
    if (write.op === "insert" || NO_ACTION.has(action) || !keyChanges) continue;
    const op = write.op === "delete" && action === "c" ? "delete" : "update";
    const sets = op === "update" ? columns.map((column) => ({ column, delta: false })) : undefined;
    const only = relation.kind !== "p";
    followRules(relation, { op }, scope, place.walk);
    spreadTo({ ...place, relation, scope }, { ...write, op, sets, only, setsDefault: action === "d" });
  }
}

/** Truncation empties each table that it reaches, so each has an effect of its own. */
function spreadTo(place: Place, write: Write): void {
  const { relation, walk } = place;
  if (write.op === "truncate") walk.result.effect({ op: write.op, ...onTable(relation), exempt: relation.temporary });
  spread(place, write);
}

/** Follows a write into the code that its table runs, and on to the tables that inherit from it or refer to it. */
export function spread(place: Place, write: Write): void {
  const { relation, family, scope, walk } = place;
  const { op, only, sets, setsDefault, besideUpdate, cascade, restartsSequences } = write;
  const details = JSON.stringify([op, only, sets, setsDefault, besideUpdate, cascade, restartsSequences]);
  if (!walk.isFirstVisit(`write ${relation.oid} ${details}`, scope)) return;
  const { defaults = [], checks = [], children = [] } = relation.writing ?? {};

  judgeTable(place, write);
  followPolicies(relation, POLICY_COMMANDS[op], scope, walk);
  const computed = [
    ...(op === "insert" || setsDefault ? defaults : []),
    ...(op === "insert" || op === "update" ? checks : []),
  ];
  for (const oid of [...computed, ...relation.casts]) followRoutineById(oid, scope, walk, family);
  const overwritten = followTriggers(place, write);

  if (relation.kind === "r" && !relation.temporary) {
    // In a rule, NEW.x stands for an expression that may well read the column.
    const asWritten = scope.mode === "rule" ? sets?.map(({ column }) => ({ column, delta: false })) : sets;
    walk.result.assignments.add(relation.oid, { op, sets: asWritten, besideUpdate });
    if (op === "update") walk.result.assignments.overwrite(relation.oid, overwritten);
  }

  const changed = sets && overwritten !== "all" ? [...sets.map(({ column }) => column), ...overwritten] : "all";
  followForeignKeys(place, write, changed);
  const reachesChildren = op === "insert" ? relation.kind === "p" : !only;
  for (const oid of reachesChildren ? children : []) {
    const child = family.relations[oid];
    if (child) spreadTo({ ...place, relation: child }, write);
  }
}

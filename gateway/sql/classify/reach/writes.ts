import type { TableName } from "../../../../oracle/effect.ts";
import { type Family, type Relation, matchesOf } from "../catalog.ts";
import { detailsOfLoss } from "../ddl/losses.ts";
import { display, hasHole, OWN_SCHEMA, type Write } from "../syntax/facts.ts";
import { readViewBase } from "./code.ts";
import { nameOfTable, onName, onTable } from "./result.ts";
import { followViewQuery } from "./reads.ts";
import { followRules, spread } from "./spread.ts";
import type { Scope, Walk } from "./walk.ts";

/** The row effects of triggers and rules depend on rows and conditions, and are measured instead. */
const isReported = ({ op }: Write, { mode }: Scope): boolean => mode === "statement" || op === "truncate";

/** Returns whether the write goes on to the view's table. */
function writeThrough(view: Relation, write: Write, scope: Scope, walk: Walk, through: TableName[]): boolean {
  const isIntercepted = view.writing?.triggers.some(
    ({ timing, events }) => timing === "instead" && events.includes(write.op),
  );
  const [base] = isIntercepted || view.query === null ? [] : readViewBase(view.query, walk);
  const isCircular = through.some(({ schema, name }) => schema === view.schema && name === view.name);
  if (base?.is !== "read" || isCircular) return false;
  // A view can give its columns other names.
  const inner = { ...write, table: base.table, only: false, sets: undefined };
  followWrite(inner, { ...scope, printed: true }, walk, [...through, nameOfTable(view)]);
  return true;
}

function writeTo(
  relation: Relation,
  family: Family,
  write: Write,
  scope: Scope,
  walk: Walk,
  through: TableName[],
): void {
  // Updating pg_settings is another way to spell SET, and custom settings such as Belay's are not listed in it.
  if (display(relation) === "pg_catalog.pg_settings") {
    walk.result.flags.add("invalidates-cache");
    return walk.addSchemas(["*"]);
  }
  const isReplaced = followRules(relation, write, scope, walk);
  spread({ relation, family, scope, walk }, write);
  if (relation.kind === "v") {
    followViewQuery(relation, scope.mode === "statement" ? { ...scope, mode: "policy" } : scope, walk);
    if (!isReplaced && writeThrough(relation, write, scope, walk, through)) return;
  }
  if (!isReported(write, scope)) return;
  const isShadowed = write.table.schema === undefined && scope.temporaries?.has(write.table.name);
  const exempt = relation.temporary || isShadowed;
  const { op, noWhere } = write;
  walk.result.effect({ op, ...onTable(relation, through), ...detailsOfLoss(write, walk), noWhere, exempt });
}

export function followWrite(write: Write, scope: Scope, walk: Walk, through: TableName[] = []): void {
  const { op, table, noWhere } = write;
  const { result } = walk;
  result.atLeast("write");
  if (table.schema === OWN_SCHEMA) result.hazard("forbidden", `table ${display(table)} belongs to Belay`);
  if (hasHole(table)) {
    result.mayWriteAnywhere();
    if (write.restartsSequences)
      result.schemaHazard("uncaptured", "RESTART IDENTITY keeps no image of a sequence's position");
    if (isReported(write, scope)) result.effect({ op, ...onName(table), noWhere });
    return;
  }

  walk.use(table, scope);
  const family = walk.ask("relation", { ...walk.locate(table, scope), use: op });
  for (const relation of family ? matchesOf(family) : []) {
    if (family) writeTo(relation, family, write, scope, walk, through);
  }
  if (family?.matches.length) return;
  result.flags.add("names-nothing");
  if (!scope.temporaries?.has(table.name)) result.flags.add("needs-arming");
  // A name that is missing now may be a real table by then.
  const isMissing = family !== undefined && walk.redefined.get(table.name) !== "renaming";
  if (isReported(write, scope))
    result.effect({ op, ...onName(table), ...(!isMissing && detailsOfLoss(write, walk)), noWhere, exempt: isMissing });
}

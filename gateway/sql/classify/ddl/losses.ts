import type { Effect } from "../../../../oracle/effect.ts";
import type { ObjectReport } from "../catalog.ts";
import { onTable } from "../reach/result.ts";
import type { Scope, Walk } from "../reach/walk.ts";
import { HOLE, type Name, type SchemaChange, type Write } from "../syntax/facts.ts";

/** Only views, constraints and the like can depend on these. A column can be of a view's row type. */
const CARRIES_NO_DATA = /^(index|constraint|trigger|policy|rule|role|event trigger|publication|statistics object)$/;

/** Whether a drop could take stored data with it, going by its text alone. */
export function mayHoldData({ op, object, cascade, dropsData }: SchemaChange): boolean {
  const type = object.member?.type ?? object.type;
  if (op !== "drop" || CARRIES_NO_DATA.test(type)) return false;
  return Boolean(dropsData || cascade) || /^(table|column|extension)$/.test(type);
}

/** Reports each table and column that a drop takes with it, and returns their subjects. */
export function judgeLosses({ op }: SchemaChange, { losses }: ObjectReport, { result }: Walk): Set<string> {
  const subjects = new Set<string>();
  for (const { table, column, empty } of losses) {
    const whole = table ? onTable(table) : { subject: "a large object" };
    const subject = column === null ? whole.subject : `column ${column} of ${whole.subject}`;
    subjects.add(subject);
    const part = column !== null && { columns: [column] };
    result.effect({ op, ...whole, subject, ...part, dropsData: true, exempt: table?.temporary });
    if (table?.temporary) continue;
    if (empty) result.schemaHazard("schema", `dropping ${subject} changes the schema`);
    else result.schemaHazard("uncaptured", `dropping ${subject} destroys data of which no image is kept`);
  }
  return subjects;
}

const renamedColumn = (name: string): string => `column ${name}`;

/** From here on in a block, a column of this name may be one that the catalog knows by another. */
export function noteRenamedColumn({ object, newName }: SchemaChange, { redefined }: Walk): void {
  if (object.member?.type === "column" && newName !== undefined) redefined.set(renamedColumn(newName), "renaming");
}

/** Whether code that came earlier in the statement has given one of these names, or one unknown, to something else. */
function isRenamed({ schema, name }: Name, columns: readonly string[], { redefined }: Walk): boolean {
  const names = [name, schema, ...columns.map(renamedColumn)];
  return [...redefined].some(([taken, by]) => by === "renaming" && (names.includes(taken) || taken.includes(HOLE)));
}

/** Whether the catalog would describe another object than the one that the change meets. */
export const meetsRenamed = ({ object }: SchemaChange, { nested }: Scope, walk: Walk): boolean =>
  nested && isRenamed(object, object.member?.type === "column" ? [object.member.name] : [], walk);

/** What the built-in rules need to know of a write that takes every row. */
export function detailsOfLoss({ op, table, noWhere, sets }: Write, walk: Walk): Pick<Effect, "columns" | "assumed"> {
  if (!noWhere && op !== "truncate") return {};
  const columns = sets?.map(({ column }) => column);
  if (isRenamed(table, columns ?? [], walk)) return { assumed: true };
  return columns?.every((column) => !column.includes(HOLE)) ? { columns } : {};
}

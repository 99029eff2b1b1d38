import type { ObjectReport } from "../catalog.ts";
import { onTable } from "../reach/result.ts";
import type { Walk } from "../reach/walk.ts";
import type { SchemaChange } from "../syntax/facts.ts";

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
    result.effect({ op, ...whole, subject, dropsData: true, exempt: empty || table?.temporary });
    if (table?.temporary) continue;
    if (empty) result.schemaHazard("schema", `dropping ${subject} changes the schema`);
    else result.schemaHazard("uncaptured", `dropping ${subject} destroys data of which no image is kept`);
  }
  return subjects;
}

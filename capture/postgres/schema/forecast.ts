import type { TableShape } from "./recipe.ts";
import { type Precaution, precautionFor } from "./table-change.ts";

/** What `belay.rehearse` saw a statement touch. */
export interface Rehearsal {
  touched: string[];
  scope: string[];
  /** The tables in its scope, before and after; and how many writes each had had until then. */
  shapesBefore: TableShape[];
  shapes: Record<number, TableShape>;
  writes: Record<number, number>;
  altered: Forecast["altered"];
  /** The catalogs that it wrote, and the objects that it could have changed there. */
  catalogs: string[];
  reach: string[];
  /** It changed something of Belay's own. */
  tampers: boolean;
}

/** What a statement is expected to touch. */
export interface Forecast {
  /** The lasting objects, and with them the temporary ones. */
  scope: string[];
  touched: string[];
  precautions: Precaution[];
  /** Tables to lock besides. */
  emptied: number[];
  /** By id, the relations that it locks against writers, and whether against readers too. */
  altered: Record<string, boolean>;
  /** The stamps of the tables' columns that it does not change, which therefore need not be described. */
  leftAlone?: string[];
  /** Where to look for what it changes besides. Absent if the statement is trusted not to. */
  watch?: Partial<Pick<Rehearsal, "catalogs" | "reach" | "touched" | "tampers">> & { locksAll: boolean };
}

function columnsLeftAlone({ shapesBefore, shapes, catalogs }: Rehearsal): string[] {
  // A comment is the one property of a column that can change without its stamp.
  if (catalogs.includes("pg_description")) return [];
  const stampsOf = (tables: TableShape[]): string[] =>
    tables.flatMap(({ kind, columns }) => (kind === "r" ? columns.map(({ stamp }) => stamp) : []));
  const later = new Set(stampsOf(Object.values(shapes)));
  // A column is known by its table's name.
  return stampsOf(shapesBefore.filter(({ oid, name }) => shapes[oid]?.name === name)).filter((stamp) =>
    later.has(stamp),
  );
}

/** With no rehearsal to go by, a statement can still be taken back if all that it does is create. */
export function forecastFrom(rehearsal: Rehearsal | null, locksAll: boolean): Forecast {
  if (!rehearsal) return { scope: [], touched: [], precautions: [], emptied: [], altered: {}, watch: { locksAll } };
  const { scope, touched, shapesBefore, shapes, writes, altered, catalogs, reach, tampers } = rehearsal;
  const precautions = shapesBefore.flatMap(
    (before) => precautionFor({ ...before, writes: writes[before.oid] ?? 0 }, shapes[before.oid]) ?? [],
  );
  const emptied = shapesBefore.filter(({ oid, file }) => shapes[oid]?.file !== file).map(({ oid }) => oid);
  const watch = { catalogs, reach, touched, tampers, locksAll };
  return { scope, touched, precautions, emptied, altered, leftAlone: columnsLeftAlone(rehearsal), watch };
}

import type pg from "pg";
import type { TableName } from "../../../oracle/effect.ts";
import type { RowChange, Values } from "../../undo-plan.ts";
import { call, rowOf, rowsOf } from "../query.ts";
import { parseImage, type Row } from "./row-text.ts";

export interface Column {
  number: number;
  name: string;
  type: string;
  generated: boolean;
  /** Names the column for as long as it exists, and again once an undo has brought it back. */
  origin: string;
  /** The labels of the enums that it holds, by their OIDs. */
  labels?: Record<string, string> | null;
  /** The attributes of the composites that it holds. */
  attributes?: string | null;
  /** Differs once someone has altered the column in any way. */
  version?: string | null;
  /** Images have its xml with any declaration. Those of a layout without this have it as Postgres prints it. */
  xml?: "exact" | "lossy" | null;
}

/** A table's columns when some images were taken. */
export interface Layout {
  id: string;
  name: string;
  schema: string;
  table: string;
  columns: Column[];
  /** Null once the database has been dumped and restored, when OIDs and column numbers mean nothing. */
  oid: number | null;
  filenode: number;
  /** The live tables that carry its identity. There are several when a table was copied with its triggers. */
  candidates: (TableName & { oid: number; parents: TableName[] })[];
}

export interface LiveColumn extends Column {
  baseType: string;
  /** Null for any other way of holding an enum. */
  enum: "value" | "array" | null;
  /** Part of a foreign key. */
  references: boolean;
  /** What a row from before the column existed holds in it, where that is the same for all rows. */
  filler: { known: boolean; value: string | null };
}

/** What the catalog says of a table, with nothing of the user's run to find it out. */
export interface TableOutline {
  oid: number;
  name: string;
  filenode: number;
  key: string[];
  columns: Column[];
}

export interface LiveTable extends TableOutline {
  columns: LiveColumn[];
}

/** For each live column, its place in the layout's rows. Undefined for a column that was added since. */
export type ColumnMap = (number | undefined)[];

export interface Lost {
  lost: string;
}

/** All of them, when no ids are given. */
export const loadLayouts = (client: pg.Client, ids?: string[]): Promise<Layout[]> =>
  rowsOf(client, "images/layouts", ids ?? null);

export const loadLiveTable = async (client: pg.Client, oid: number): Promise<LiveTable> =>
  (await rowOf<{ table: LiveTable }>(client, "images/live-table", oid)).table;

export const loadOutline = (client: pg.Client, oid: number): Promise<TableOutline> =>
  call(client, "table_outline", oid);

export function findTable({ candidates, oid }: Layout): number | Lost {
  // Within one lineage the table's own OID tells it from a copy.
  const found = candidates.length === 1 ? candidates[0] : candidates.find((candidate) => candidate.oid === oid);
  if (found) return found.oid;
  if (candidates.length === 0)
    return { lost: "the table no longer exists, or was made again without its capture trigger" };
  return {
    lost: `${candidates.map(({ schema, name }) => `${schema}.${name}`).join(" and ")} both claim to be this table`,
  };
}

/**
 * After a restore only names are left, except for the columns that an undo has brought back, which `known` has placed.
 * The names of the rest are trusted when they all still stand first, and in the same order.
 */
function mapByName(layout: Layout, table: TableOutline, known: ColumnMap): ColumnMap | Lost {
  const map = [...known];
  const open = [...table.columns.keys()].filter((index) => known[index] === undefined);
  for (const [place, { name }] of layout.columns.entries()) {
    if (known.includes(place)) continue;
    const index = open.shift() ?? -1;
    if (table.columns[index]?.name !== name)
      return { lost: `the table was restored from a dump, and column ${name} can no longer be matched` };
    map[index] = place;
  }
  return map;
}

function mapByOrigin(layout: Layout, table: TableOutline): ColumnMap {
  const places = new Map(layout.columns.map(({ origin }, index) => [origin, index]));
  return table.columns.map(({ origin }) => places.get(origin));
}

const hasZone = (type: string): boolean => type.includes("with time zone");

export function mapColumns(layout: Layout, table: TableOutline): ColumnMap | Lost {
  const byOrigin = mapByOrigin(layout, table);
  const knowsAll = layout.oid === table.oid || (layout.oid !== null && byOrigin.some((place) => place !== undefined));
  const map = knowsAll ? byOrigin : mapByName(layout, table, byOrigin);
  if ("lost" in map) return map;
  for (const [index, live] of table.columns.entries()) {
    const old = layout.columns[map[index] ?? -1];
    // Such a change went through a time zone that nothing recorded.
    if (old && hasZone(old.type) !== hasZone(live.type))
      return { lost: `column ${live.name} changed from ${old.type} to ${live.type}` };
  }
  return map;
}

export interface Image {
  old_row: string | null;
  new_row: string | null;
  /** The digests of the large values that an update left alone, at their places in the row. */
  omitted?: Row | null;
}

const OMITTED = "(a large value that the update left alone)";

export function valuesOf(columns: readonly Column[], text: string | null, omitted?: Row | null): Values | null {
  const row = parseImage(text);
  const valueAt = (index: number) => row?.[index] ?? (omitted?.[index] ? OMITTED : null);
  return row && Object.fromEntries(columns.map(({ name }, index) => [name, valueAt(index)]));
}

export function keyOf(key: readonly string[], values: Values | null): Values | null {
  return values && key.length > 0 ? Object.fromEntries(key.map((name) => [name, values[name] ?? null])) : null;
}

export function rowChange(
  table: { name: string; key: readonly string[]; columns: readonly Column[] },
  image: Image,
): RowChange {
  const from = valuesOf(table.columns, image.old_row, image.omitted);
  const to = valuesOf(table.columns, image.new_row, image.omitted);
  return { table: table.name, key: keyOf(table.key, from ?? to), from, to };
}

import type { RowChange, Values } from "../../undo-plan.ts";
import type { Change } from "./changes.ts";
import { type Column, type Image, rowChange } from "./layout.ts";

/** The values of one table that a change of schema saved. */
export interface SavedValues {
  step: number;
  table: number;
  name: string;
  columns: string[];
}

/** What `belay.before_state` saw of an open transaction. */
export interface BeforeState {
  changes: Change[];
  digest: string;
  images: (Image & { name: string; key: string[]; columns: Column[] })[];
  values: { name: string; columns: string[]; cells: (string | null)[] }[];
}

export const SAMPLE_ROWS_PER_TABLE = 5;
const MOST_SAMPLE_ROWS = 50;
const LONGEST_VALUE = 500;

const cut = (value: string | null): string | null =>
  value && value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}… (${value.length} characters)` : value;

const shortened = (values: Values | null): Values | null =>
  values && Object.fromEntries(Object.entries(values).map(([name, value]) => [name, cut(value)]));

/** Values that a change of schema destroys are shown as removed rows. */
export function sampleOf({ images, values }: BeforeState): RowChange[] {
  const destroyed = values.map(({ name, columns, cells }) => ({
    table: name,
    key: null,
    from: Object.fromEntries(columns.map((column, index) => [column, cells[index] ?? null])),
    to: null,
  }));
  return [...destroyed, ...images.map((image) => rowChange(image, image))]
    .slice(0, MOST_SAMPLE_ROWS)
    .map(({ table, key, from, to }) => ({ table, key: shortened(key), from: shortened(from), to: shortened(to) }));
}

import type { ColumnShape, TableShape } from "./recipe.ts";

/** What a statement did to the values of a table that it left in place. */
export interface TableChange {
  /** Dropped or rewritten, as they were. */
  lost: ColumnShape[];
  /** Added or rewritten, as they are. */
  gained: ColumnShape[];
  /** The rest, as they were and as they are. */
  kept: [was: ColumnShape, is: ColumnShape][];
  /** Its rows were written or rewritten, where images cannot tell what became of them. */
  obscured: boolean;
  written: boolean;
}

const stored = ({ columns }: TableShape): ColumnShape[] => columns.filter(({ generated }) => !generated);

export const names = (columns: readonly ColumnShape[]): string[] => columns.map(({ name }) => name);

export const layoutOf = ({ columns }: TableShape): string =>
  columns.map(({ number, typeId }) => `${number} ${typeId}`).join();

/** A column that is no longer generated can only be dropped and added again. */
export const isSameColumn = (was: ColumnShape, is: ColumnShape): boolean =>
  was.number === is.number && (is.generated || !was.generated);

/** The columns that were generated and are not any more, as they are. */
export const lostExpressions = (before: TableShape | undefined, after: TableShape | undefined): ColumnShape[] =>
  after?.columns.filter((is) => before?.columns.some((was) => was.number === is.number && !isSameColumn(was, is))) ??
  [];

/** The columns `foreseen` as kept count as such while they have their type, and a digest has to confirm that. */
export function compareTables(before: TableShape, after: TableShape, foreseen: readonly string[] = []): TableChange {
  const rewritten = before.file !== after.file;
  const now = new Map(stored(after).map((column) => [column.number, column]));
  // ALTER TYPE … USING can change every value and leave the type as it was.
  const mayBeConverted = (was: ColumnShape, is: ColumnShape): boolean => rewritten && is.stamp !== was.stamp;
  const kept = stored(before).flatMap((was): TableChange["kept"] => {
    const is = now.get(was.number);
    // A rewrite also stamps each column that was added with a default, as it stores that in the rows.
    return is && (!mayBeConverted(was, is) || (foreseen.includes(was.name) && is.typeId === was.typeId))
      ? [[was, is]]
      : [];
  });
  const keeps = (column: ColumnShape): boolean => kept.some(([was]) => was.number === column.number);
  const lost = stored(before).filter((column) => !keeps(column));
  const gained = stored(after).filter((column) => !keeps(column));

  const reshaped =
    layoutOf(before) !== layoutOf(after) || lost.length > 0 || kept.some((pair) => mayBeConverted(...pair));
  const blind = !before.armed || before.triggerStamp !== after.triggerStamp;
  const written = before.writes !== after.writes;
  return { lost, gained, kept, written, obscured: (reshaped || blind) && (written || rewritten) };
}

/** What to save of a table before a statement runs. */
export interface Precaution {
  table: number;
  save: string[];
  /** The columns that it will leave alone, which tell whether it also changed rows. Absent if the table goes. */
  kept?: string[];
}

export const saveWhole = (table: TableShape): Precaution => ({
  table: table.oid,
  save: names(stored(table)),
});

export function saveColumns(table: TableShape, lost: readonly string[], whole: boolean): Precaution {
  const all = names(stored(table));
  return {
    table: table.oid,
    save: whole ? all : all.filter((name) => lost.includes(name)),
    kept: all.filter((name) => !lost.includes(name)),
  };
}

/** From a rehearsal. `after` is undefined for a table that it dropped. */
export function precautionFor(before: TableShape, after: TableShape | undefined): Precaution | undefined {
  if (before.kind !== "r") return undefined;
  if (!after) return saveWhole(before);
  const { lost, obscured, written } = compareTables(before, after);
  return obscured || lost.length > 0 ? saveColumns(before, names(lost), written) : undefined;
}

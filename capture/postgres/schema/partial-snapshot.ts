/** A snapshot leaves out the columns that a change is expected to leave alone. Their stamps then have to show that it did. */
import { placeOf, type Snapshot } from "./recipe.ts";

/** Their stamps, by place. */
export const columnsLeftOut = ({ recipes }: Snapshot): Map<string, string> =>
  new Map(
    recipes.flatMap(({ id, shape, columns }) =>
      (shape?.columns ?? [])
        .filter(({ number }) => !columns?.[number])
        .map(({ number, stamp }) => [placeOf({ id, member: number }), stamp] as const),
    ),
  );

/** The tables in which such a column was changed all the same, if only by the table's name. */
export function tablesChanging(leftOut: ReadonlyMap<string, string>, after: Snapshot, before: Snapshot): string[] {
  const shapes = new Map(after.recipes.map(({ id, shape }) => [id, shape]));
  return before.recipes.flatMap(({ id, shape }) => {
    const now = shapes.get(id);
    const stamps = new Set(now?.name === shape?.name ? now?.columns.map(({ stamp }) => stamp) : []);
    const isChanged = shape?.columns.some(
      ({ number, stamp }) => leftOut.has(placeOf({ id, member: number })) && !stamps.has(stamp),
    );
    return isChanged ? `columns of ${shape?.name}` : [];
  });
}

/** Adds what `found` describes for the first time. The rest may have been changed by now. */
export function extend(snapshot: Snapshot, found: Snapshot): void {
  const known = new Map(snapshot.recipes.map((recipe) => [recipe.id, recipe]));
  const leftOut = columnsLeftOut(snapshot);
  const isFirst = (id: string, member: number): boolean => !known.has(id) || leftOut.has(placeOf({ id, member }));
  for (const [address, one] of Object.entries(found.fingerprints))
    if (isFirst(one.id, one.member)) snapshot.fingerprints[address] ??= one;
  for (const recipe of found.recipes) {
    const earlier = known.get(recipe.id);
    const columns = Object.entries(recipe.columns ?? {}).filter(([number]) => isFirst(recipe.id, Number(number)));
    if (earlier) earlier.columns = { ...earlier.columns, ...Object.fromEntries(columns) };
    else snapshot.recipes.push(recipe);
  }
}

export function forget(snapshot: Snapshot, ids: string[]): void {
  if (ids.length === 0) return;
  snapshot.recipes = snapshot.recipes.filter(({ id }) => !ids.includes(id));
  snapshot.fingerprints = Object.fromEntries(
    Object.entries(snapshot.fingerprints).filter(([, { id }]) => !ids.includes(id)),
  );
}

/** These are not brought back. */
export const droppedDebris = (before: Snapshot, after: Snapshot): string[] =>
  before.recipes.flatMap(({ id, isDebris }) => (isDebris && !after.recipes.some((now) => now.id === id) ? id : []));

/** No lock keeps others from granting or revoking, or from commenting on a routine. An undo must not take that back. */
import { type Properties, qualifiedName, type Recipe, type Snapshot } from "./recipe.ts";

const differs = (name: string, was?: Properties, is?: Properties): boolean =>
  was !== undefined && is !== undefined && was[name]?.value !== is[name]?.value;

function changeIn(was: Recipe, is: Recipe): string[] {
  // A new owner takes the rights over.
  if (differs("owner", was.properties, is.properties)) return [];
  const columns = Object.entries(was.columns ?? {});
  if (
    differs("grants", was.properties, is.properties) ||
    columns.some(([number, { properties }]) => differs("grants", properties, is.columns?.[Number(number)]?.properties))
  )
    return [`the rights on ${qualifiedName(is)}`];
  const isReplaced = !was.shape && was.replace !== undefined && was.definition !== is.definition;
  return isReplaced && differs("comment", was.properties, is.properties) ? [`the comment on ${qualifiedName(is)}`] : [];
}

/** For a step that did none of that itself. */
export function changedByOthers(before: Snapshot, after: Snapshot): string[] {
  const present = new Map(after.recipes.map((recipe) => [recipe.id, recipe]));
  return before.recipes.flatMap((was) => {
    const is = present.get(was.id);
    return is ? changeIn(was, is) : [];
  });
}

import type { Recipe, Snapshot } from "./recipe.ts";

/**
 * `belay.remake` gives new OIDs to objects that it otherwise leaves as they were. Here they get their ids back, and those
 * that the change is not about are left out.
 */
export function asIfKept(before: Snapshot, after: Snapshot): Snapshot {
  const former = new Map(after.recipes.flatMap(({ id, remadeFrom }) => (remadeFrom ? [[id, remadeFrom]] : [])));
  if (former.size === 0) return after;
  const known = new Set(before.recipes.map(({ id }) => id));
  const matters = (id: string): boolean => !former.has(id) || known.has(former.get(id) ?? "");
  const formerId = (id: string): string => former.get(id) ?? id;
  const recipeOf = (recipe: Recipe): Recipe => ({
    ...recipe,
    id: formerId(recipe.id),
    within: recipe.within && formerId(recipe.within),
  });
  return {
    recipes: after.recipes.filter(({ id }) => matters(id)).map(recipeOf),
    fingerprints: Object.fromEntries(
      Object.entries(after.fingerprints)
        .filter(([, { id }]) => matters(id))
        .map(([address, fingerprint]) => [address, { ...fingerprint, id: formerId(fingerprint.id) }]),
    ),
  };
}

/** Which tables and indexes are partitions or children of which. */
import { qualifiedName, type Recipe } from "./recipe.ts";
import { routineCall, type Script } from "./script.ts";

export function restoreParents(script: Script, was: Recipe, is: Recipe | undefined): void {
  const [wanted, present] = [was.parents ?? [], is?.parents ?? []];
  const rebound = was.bound !== is?.bound;
  for (const parent of present.filter((name) => rebound || !wanted.includes(name))) {
    const name = is?.shape?.name;
    script.add(
      "detach",
      is?.bound ? `alter table ${parent} detach partition ${name}` : `alter table ${name} no inherit ${parent}`,
    );
  }
  for (const parent of wanted.filter((name) => rebound || !present.includes(name))) {
    const name = was.shape?.name;
    if (was.bound) script.add("attach", `alter table ${parent} attach partition ${name} ${was.bound}`);
    else if (is) script.add("attach", `alter table ${name} inherit ${parent}`);
  }
}

/** A partition cannot be dropped from under a foreign key to its parent. */
export function detachReferenced(script: Script, doomed: Recipe[]): void {
  for (const { id, bound, shape, parents: [parent] = [] } of doomed) {
    const isReferenced = bound && doomed.some(({ references }) => references === id);
    if (isReferenced && !doomed.some((recipe) => recipe.shape?.name === parent))
      script.add("detach", `alter table ${parent} detach partition ${shape?.name}`);
  }
}

export function restoreIndexParents(script: Script, before: Recipe[], survivors: ReadonlyMap<string, Recipe>): void {
  // Attaching or detaching a table does the same to its indexes.
  const rebound = new Set(before.flatMap(({ id, bound }) => (bound === survivors.get(id)?.bound ? [] : id)));
  const attached = new Map<string, Recipe[]>();
  for (const was of before) {
    const is = survivors.get(was.id);
    if (is && rebound.has(was.within ?? "")) continue;
    const root = is?.parentIndex?.root;
    if (is && root && !was.parentIndex) attached.set(root, [...(attached.get(root) ?? []), is]);
    // A complete index that is made again adopts its partitions' by itself.
    if (was.parentIndex && (is ? !is.parentIndex : !was.parentIndex.complete))
      script.add("attach", was.parentIndex.attach);
  }
  for (const [root, indexes] of attached) {
    const names = indexes.map(qualifiedName);
    const shown = `detach ${names.join(", ")}, by building the partitioned index again`;
    script.add("detach indexes", routineCall("detach_indexes", indexes[0]?.parentIndex?.table, names), shown);
    script.remakes.add(root);
  }
}

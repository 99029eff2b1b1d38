import { restoreColumns } from "./inverse-columns.ts";
import { detachReferenced, restoreIndexParents, restoreParents } from "./inverse-partitions.ts";
import { restoreAttributes, restoreLabels } from "./inverse-types.ts";
import { restoreProperties } from "./properties.ts";
import { qualifiedName, type Recipe } from "./recipe.ts";
import { routineCall, type Script } from "./script.ts";

const deepestFirst = (recipes: Recipe[]): Recipe[] => recipes.toSorted((a, b) => (b.depth ?? 0) - (a.depth ?? 0));

function restoreName(script: Script, was: Recipe, is: Recipe): void {
  if (!is.place || !was.place) {
    if (was.name !== is.name) script.add(is.renameStage ?? "rename parts", `${is.rename}${was.name}`);
    return;
  }
  // An index follows its table into another schema, and its constraint to another name.
  const alter = (schema: string): string =>
    `alter ${is.place?.keyword}${is.within || is.position ? " if exists" : ""} ${schema}.${is.name}${is.place?.suffix}`;
  const moves = was.place.schemaId !== is.place.schemaId;
  if (moves && is.place.keyword !== "index" && !is.dependent)
    script.add("rename objects", `${alter(is.place.schema)} set schema ${was.place.schema}`);
  if (was.name !== is.name)
    script.add("rename objects", `${alter(moves ? was.place.schema : is.place.schema)} rename to ${was.name}`);
}

function restorePosition(script: Script, was: Recipe, is: Recipe | undefined): void {
  // Only a restart or a drop moves it back. What nextval gave out stays given out.
  if (!was.position || was.position === is?.position || was.file === is?.file) return;
  const [value, called] = was.position.split(", ");
  const name = qualifiedName(was);
  script.add(
    "positions",
    routineCall("wind_sequence", name, value, called, is?.position),
    `put sequence ${name} back at ${value}`,
  );
}

/** CREATE OR REPLACE can give a view more columns, and a routine's parameters names and defaults, but not take them away. */
function redefine(script: Script, was: Recipe, is: Recipe): void {
  const [width = 0, widthNow = 0] = [was, is].map(({ shape }) => shape?.columns.length);
  if (!was.stage) return;
  if (was.signature) {
    const shown = is.indexes?.length ? `rebuild ${is.indexes.join(", ")}, which calls ${was.signature}` : "";
    script.add("bookkeeping", routineCall("reindex_callers", was.signature), shown);
  }
  if (was.parameters !== is.parameters) {
    script.add(was.stage, routineCall("restore_routine", was.signature, was.create), was.create ?? undefined);
    script.remakes.add(is.id);
    return;
  }
  if (width >= widthNow) return script.add(was.stage, was.replace);
  const name = qualifiedName(was);
  const shown = `make view ${name} again as it was, with all that depends on it`;
  script.add(was.stage, routineCall("remake_view", name, was.create, width), shown);
  script.remakes.add(is.id);
}

/** By the earlier id, the objects that can be altered back. The others have to be dropped and made again. */
function survivorsOf(before: Recipe[], after: Recipe[]): Map<string, Recipe> {
  const later = new Map(after.map((recipe) => [recipe.identity ?? recipe.id, recipe]));
  const survivors = new Map<string, Recipe>();
  for (const was of before) {
    const is = later.get(was.identity ?? was.id);
    // An index that a constraint has taken over goes when the constraint does.
    const takenOver = is?.dependent && !was.dependent && is.place?.keyword === "index";
    if (is && !takenOver && (was.definition === is.definition || was.replace)) survivors.set(was.id, is);
  }
  return survivors;
}

/**
 * Adds to the script the DDL that turns the `after` objects back into the `before` ones. It may well fall short, for a
 * kind of object or change that it does not know. The drill finds that out.
 *
 * `lossy` names the retyped columns whose values have to come from the saved rows.
 */
export function deriveInverse(script: Script, before: Recipe[], after: Recipe[], lossy: ReadonlySet<string>): void {
  const survivors = survivorsOf(before, after);
  const staying = new Set(survivors.values());
  const doomed = after.filter((recipe) => !staying.has(recipe));
  const returning = new Set(before.map(({ id }) => id).filter((id) => !survivors.has(id)));
  const doomedIds = new Set(doomed.map(({ id }) => id));

  for (const { drop, dropStage = "drop objects", within } of deepestFirst(doomed).toReversed()) {
    // What hangs on a new table goes with it, but foreign keys can tie new tables to each other.
    if (!doomedIds.has(within ?? "") || dropStage === "drop references") script.add(dropStage, drop);
  }
  detachReferenced(script, doomed);
  restoreIndexParents(script, before, survivors);

  for (const was of [
    ...before.filter(({ within }) => !within),
    ...deepestFirst(before.filter(({ within }) => within)),
  ]) {
    const is = survivors.get(was.id);
    if (is) {
      restoreName(script, was, is);
      restoreLabels(script, was, is);
    }
    restoreAttributes(script, was, is);
    const comesWithParent = was.inherited && !returning.has(was.within ?? "");
    const movesWithOwner = is?.dependent && was.place?.schemaId !== is.place?.schemaId;
    if (was.stage && !comesWithParent && !movesWithOwner) {
      if (!is) script.add(was.stage, was.create);
      else if (was.definition !== is.definition) redefine(script, was, is);
    }
    restoreParents(script, was, is);
    restorePosition(script, was, is);
    restoreProperties(script, was.properties, is?.properties);
  }
  for (const was of deepestFirst(before.filter(({ shape }) => shape)))
    restoreColumns(script, was, survivors.get(was.id), lossy);
}

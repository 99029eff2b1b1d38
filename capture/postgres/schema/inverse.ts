import { restoreColumns } from "./inverse-columns.ts";
import { restoreProperties } from "./properties.ts";
import { type Properties, qualifiedName, type Recipe } from "./recipe.ts";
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

function restoreTypeMembers(script: Script, was: Recipe, is: Recipe): void {
  for (const [members, word] of [
    ["labels", "value"],
    ["attributes", "attribute"],
  ] as const) {
    for (const [id, name] of Object.entries(is[members] ?? {})) {
      const earlier = was[members]?.[id];
      if (earlier && earlier !== name)
        script.add("rename parts", `alter type ${qualifiedName(is)} rename ${word} ${name} to ${earlier}`);
      // Postgres has no way to remove an enum's value.
      if (earlier || word === "value") continue;
      script.add("clear", routineCall("expect_attribute_unused", qualifiedName(is), name), "");
      script.add("drop objects", `alter type ${qualifiedName(is)} drop attribute ${name}`);
    }
  }
}

function restoreParents(script: Script, was: Recipe, is: Recipe | undefined): void {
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

/** A materialized view that keeps its file was refreshed without locking out its readers, and so is taken back. */
function propertiesOf({ properties, refreshConcurrently, shape }: Recipe, is: Recipe | undefined): Properties {
  const { contents } = properties;
  if (!contents || !refreshConcurrently || shape?.file !== is?.shape?.file) return properties;
  return { ...properties, contents: { ...contents, sql: refreshConcurrently } };
}

/** By the earlier id, the objects that can be altered back. The others have to be dropped and made again. */
function survivorsOf(before: Recipe[], after: Recipe[]): Map<string, Recipe> {
  const later = new Map(after.map((recipe) => [recipe.identity ?? recipe.id, recipe]));
  const survivors = new Map<string, Recipe>();
  for (const was of before) {
    const is = later.get(was.identity ?? was.id);
    const replaceable = was.replace && was.shape?.columns.length === is?.shape?.columns.length;
    // An index that a constraint has taken over goes when the constraint does.
    const takenOver = is?.dependent && !was.dependent && is.place?.keyword === "index";
    if (is && !takenOver && (was.definition === is.definition || replaceable)) survivors.set(was.id, is);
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

  for (const was of [
    ...before.filter(({ within }) => !within),
    ...deepestFirst(before.filter(({ within }) => within)),
  ]) {
    const is = survivors.get(was.id);
    if (is) {
      restoreName(script, was, is);
      restoreTypeMembers(script, was, is);
    }
    const comesWithParent = was.inherited && !returning.has(was.within ?? "");
    const movesWithOwner = is?.dependent && was.place?.schemaId !== is.place?.schemaId;
    if (was.stage && !comesWithParent && !movesWithOwner && (!is || was.definition !== is.definition))
      script.add(was.stage, is ? was.replace : was.create);
    restoreParents(script, was, is);
    restorePosition(script, was, is);
    restoreProperties(script, propertiesOf(was, is), is?.properties);
  }
  for (const was of deepestFirst(before.filter(({ shape }) => shape)))
    restoreColumns(script, was, survivors.get(was.id), lossy);
}

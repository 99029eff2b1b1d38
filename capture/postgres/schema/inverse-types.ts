/** Labels of enums and attributes of composite types. */
import pg from "pg";
import { restoreProperties } from "./properties.ts";
import { qualifiedName, type Recipe } from "./recipe.ts";
import { routineCall, type Script } from "./script.ts";

const literal = (text: string): string => pg.escapeLiteral(text).trim();

export function restoreLabels(script: Script, was: Recipe, is: Recipe): void {
  const [wanted, present] = [was.labels ?? [], is.labels ?? []];
  const type = qualifiedName(was);
  const added: string[] = [];
  for (const { id, name } of present) {
    const earlier = wanted.find((label) => label.id === id)?.name;
    if (earlier === undefined) added.push(name);
    else if (earlier !== name)
      script.add(
        "rename parts",
        `alter type ${qualifiedName(is)} rename value ${literal(name)} to ${literal(earlier)}`,
      );
  }
  if (added.length > 0) {
    const shown = `take ${added.map(literal).join(", ")} out of ${type}`;
    script.add("labels", routineCall("remove_labels", type, added), shown);
  }
  const removed = wanted.filter(({ id }) => !present.some((label) => label.id === id));
  if (removed.length > 0) {
    const all = wanted.map(({ name }) => name);
    const shown = `put ${removed.map(({ name }) => literal(name)).join(", ")} back into ${type}`;
    script.add("types", routineCall("restore_labels", type, all), shown);
  }
}

/** An attribute can only be added last, so those that followed a dropped one go and come back with it. */
export function restoreAttributes(script: Script, was: Recipe, is: Recipe | undefined): void {
  const wanted = was.attributes ?? [];
  if (!is) return wanted.forEach(({ properties }) => restoreProperties(script, properties));
  const present = new Map(is.attributes?.map((attribute) => [attribute.id, attribute]));
  const [type, typeNow] = [qualifiedName(was), qualifiedName(is)];
  const gap = wanted.findIndex(({ id }) => !present.has(id));
  const returning = gap < 0 ? [] : wanted.slice(gap);

  if (returning.length > 0) {
    const reorders = returning.some(({ id }) => present.has(id));
    script.add("clear", routineCall("expect_type_unstored", typeNow, reorders), "");
  }
  for (const now of present.values()) {
    const earlier = wanted.find(({ id }) => id === now.id);
    if (!earlier) script.add("clear", routineCall("expect_attribute_unused", typeNow, now.name), "");
    if (!earlier || returning.includes(earlier)) {
      script.add("drop objects", `alter type ${typeNow} drop attribute ${now.name}`);
      continue;
    }
    if (earlier.name !== now.name)
      script.add("rename parts", `alter type ${typeNow} rename attribute ${now.name} to ${earlier.name} cascade`);
    if (earlier.type !== now.type)
      script.add("objects", `alter type ${type} alter attribute ${earlier.name} type ${earlier.type}`);
    restoreProperties(script, earlier.properties, now.properties);
  }
  // In one statement, so that a retry cannot change their order.
  const additions = returning.map((attribute) => `add attribute ${attribute.name} ${attribute.type}`);
  if (additions.length > 0) script.add("objects", `alter type ${type} ${additions.join(", ")}`);
  for (const { properties } of returning) restoreProperties(script, properties);
}

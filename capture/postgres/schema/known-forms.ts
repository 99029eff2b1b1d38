/** The few changes that destroy nothing and whose inverse is known to be exact without running it. */
import type { Recipe, Snapshot } from "./recipe.ts";
import type { Script, Stage } from "./script.ts";
import type { Inverse } from "./stored-inverse.ts";

export interface SchemaChange {
  before: Snapshot;
  after: Snapshot;
  script: Script;
  inverse: Inverse;
  /** The statement is one ALTER, and not code that could have changed anything else besides. */
  isAlter: boolean;
}

const DROPS: Stage[] = ["drop references", "drop parts", "drop objects"];
const DROPPABLE = ["table", "table column", "table constraint", "index", "sequence", "trigger"];

const usesOnly = ({ used }: Script, stages: Stage[]): boolean =>
  [...used.keys()].every((stage) => stage === "bookkeeping" || stages.includes(stage));
const isA = (address: string, kind: string): boolean => address.startsWith(`["${kind}",`);

/** The tables that became partitions, whether they are new or were attached. */
export const newPartitions = ({ before, after }: SchemaChange): Recipe[] =>
  after.recipes.filter(({ id, bound }) => bound && !before.recipes.some((was) => was.id === id && was.bound));

function madeOnlyWhatDrops(change: SchemaChange): boolean {
  const { created } = change.inverse;
  // Two new tables may depend on each other. A partition cannot be detached from under rows that refer to it, and
  // where a key is not valid, those may be there already.
  const isUnchecked = ({ references, definition }: Recipe): boolean =>
    newPartitions(change).some(({ id }) => id === references) && Boolean(definition?.endsWith(" NOT VALID"));
  return (
    created.every((address) => DROPPABLE.some((kind) => isA(address, kind))) &&
    created.filter((address) => isA(address, "table")).length <= 1 &&
    !change.after.recipes.some(isUnchecked)
  );
}

/** It left every existing object as it was. */
function onlyAdds(change: SchemaChange): boolean {
  const { inverse, script } = change;
  return (
    Object.keys(inverse.before).length === 0 && usesOnly(script, ["detach", ...DROPS]) && madeOnlyWhatDrops(change)
  );
}

function onlyAttaches(change: SchemaChange): boolean {
  const { inverse, script, after, isAlter } = change;
  const [partition, ...others] = newPartitions(change);
  if (!isAlter || partition?.shape?.kind !== "r" || others.length > 0) return false;
  const parts = new Set(
    [partition, ...after.recipes.filter(({ within }) => within === partition.id)].map(({ id }) => id),
  );
  return (
    Object.entries(inverse.before).every(([address, { id }]) => parts.has(id) && inverse.after[address]?.id === id) &&
    usesOnly(script, ["detach", ...DROPS]) &&
    madeOnlyWhatDrops(change)
  );
}

/** It made indexes into partitions of another, which may be new. */
function onlyAttachesIndexes(change: SchemaChange): boolean {
  const { before, after } = change.inverse;
  const isKept = (address: string) => after[address] && (isA(address, "index") || isA(address, "table constraint"));
  return (
    change.script.used.has("detach indexes") &&
    Object.keys(before).every(isKept) &&
    usesOnly(change.script, ["detach indexes", ...DROPS]) &&
    madeOnlyWhatDrops(change)
  );
}

/** The constraint as it was, if validating it is all that the statement did. The server has more to check. */
export function validatedConstraint({ before, after, inverse }: SchemaChange): Recipe | undefined {
  const [changed, ...others] = Object.values({ ...inverse.before, ...inverse.after });
  const [was, is] = [before, after].map(({ recipes }) => recipes.find(({ id }) => id === changed?.id));
  const isAlone = others.length === 0 && [...before.recipes, ...after.recipes].every(({ id }) => id === changed?.id);
  return isAlone && was?.within && was.definition === `${is?.definition} NOT VALID` ? was : undefined;
}

export const isKnownForm = (change: SchemaChange): boolean =>
  onlyAdds(change) || onlyAttaches(change) || onlyAttachesIndexes(change) || validatedConstraint(change) !== undefined;

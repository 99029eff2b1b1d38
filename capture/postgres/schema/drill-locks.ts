/** An inverse can need more locks than its statement took: CREATE INDEX lets readers in, and DROP INDEX does not. */
import type { Task } from "./task.ts";
import { isKnownForm, newPartitions, type SchemaChange, validatedConstraint } from "./known-forms.ts";
import type { Recipe, Snapshot } from "./recipe.ts";
import type { Stage } from "./script.ts";

/** Why an inverse was stored without a drill. */
export interface Undrilled {
  /** It is of a known form, and so counts as proved. */
  exact: boolean;
  reason: string;
}

interface DrillableChange extends SchemaChange {
  /** Each of its statements only added, by its very form. */
  onlyAdds?: boolean;
  savedBytes: number;
  /** How many tables the drill would take a digest of. */
  digests: number;
}

interface Weight {
  /** The tables that the inverse may lock harder than the transaction has. The rest is absent if there are none. */
  borrowed: string[];
  unhindered?: boolean;
  bytes?: number;
}

/** As much as a drill may read or write while it holds a lock that the statement did not take. */
const MOST_BYTES_UNDER_BORROWED_LOCK = 4 * 1024 * 1024;

const READS_ROWS = new Set<Stage>([
  "clear",
  "domain checks",
  "widen",
  "defaults",
  "data",
  "narrow",
  "late columns",
  "prune",
  "not null",
  "constraints",
  "keys of partitions",
  "attach",
  "foreign keys",
  "refresh",
]);

const oids = (ids: (string | null | undefined)[]): string[] => [
  ...new Set(ids.flatMap((id) => id?.split("/")[1] ?? [])),
];

const readsRows = ({ script, digests }: DrillableChange): boolean =>
  digests > 0 ||
  script.remakes.size > 0 ||
  [...script.used].some(
    ([stage, items]) => READS_ROWS.has(stage) && items.some(({ sql }) => !sql.endsWith(" NOT VALID")),
  );

const domainOf = ({ id, domain, place }: Recipe): Recipe["domain"] => (place?.keyword === "domain" ? id : domain);

const versionOf = ({ id, definition, bound }: Recipe): string => JSON.stringify([id, definition, bound]);

/** What the inverse makes, drops or redefines. Attaching or detaching a partition also remakes what hangs on it. */
function remade({ before, after }: SchemaChange): Recipe[] {
  const recipes = [...before.recipes, ...after.recipes];
  const versions = ({ recipes: all }: Snapshot) => new Set(all.map(versionOf));
  const [earlier, later] = [versions(before), versions(after)];
  const changed = recipes.filter((recipe) => !earlier.has(versionOf(recipe)) || !later.has(versionOf(recipe)));
  return changed.some(({ bound }) => bound) ? recipes : changed;
}

function weigh(task: Task, change: DrillableChange): Promise<Weight> | Weight {
  const recipes = remade(change);
  // Statistics come and go under one and the same lock.
  const holders = oids(recipes.map(({ within, place }) => (place?.keyword === "statistics" ? null : within)));
  const parents = newPartitions(change).flatMap((partition) => partition.parents ?? []);
  const others = [...holders, ...parents, ...oids(recipes.map(({ references }) => references))];
  const reads = readsRows(change);
  const domains = reads ? oids(change.before.recipes.map(domainOf)) : [];
  const remakes = [...change.script.remakes];
  if (others.length + domains.length + remakes.length === 0) return { borrowed: [] };

  const relations = change.after.recipes.filter(({ shape, position }) => shape ?? position);
  const tables = [...holders, ...parents, ...oids(relations.map(({ id }) => id))];
  const constraint = validatedConstraint(change);
  const validated = constraint && { oid: oids([constraint.id])[0], definition: constraint.definition };
  return task("weigh", { tables, others, domains, remakes, reads, validated });
}

/** Undefined where the drill takes no lock beyond the statement's, or holds one only for a moment. */
export async function reasonNotToDrill(task: Task, change: DrillableChange): Promise<Undrilled | undefined> {
  const { borrowed, unhindered, bytes = 0 } = await weigh(task, change);
  if (borrowed.length === 0) return undefined;
  const harm = `a drill would have locked others out of ${borrowed.slice(0, 3).join(", ")}${borrowed.length > 3 ? " and more" : ""}`;
  const leftAllElse = change.onlyAdds && Object.keys(change.inverse.before).length === 0;
  if (unhindered && (leftAllElse || isKnownForm(change))) {
    const reason = `the undo of a schema change was recorded and not run, since ${harm}; the change destroys nothing, and its undo is of a form known to be exact`;
    return { exact: true, reason };
  }
  if (bytes + change.savedBytes <= MOST_BYTES_UNDER_BORROWED_LOCK) return undefined;
  const megabytes = Math.round((bytes + change.savedBytes) / 2 ** 20);
  return {
    exact: false,
    reason: `its undo was recorded and not run, since ${harm} while it went through ${megabytes} MB`,
  };
}

import { deriveInverse } from "./inverse.ts";
import {
  differing,
  type Fingerprints,
  placeOf,
  type Recipe,
  type Snapshot,
  type TableShape,
  tablesOf,
  type ViewReference,
} from "./recipe.ts";
import { asIfKept } from "./remade.ts";
import { type Item, routineCall, type Script, type Stages } from "./script.ts";
import { isSameColumn, layoutOf, lostExpressions } from "./table-change.ts";
import type { ValueRestoration } from "./values.ts";

/** The stored way back from one statement. */
export interface Inverse extends Stages {
  guards: Item[];
  /** The objects that differ, as they were and as the statement left them. */
  before: Fingerprints;
  after: Fingerprints;
  /** The address of everything that it left within its scope. */
  scope: string[];
  /** The addresses of the objects and columns that it made. */
  created: string[];
  undoLoses: ValueRestoration["undoLoses"];
  /** The identities of the tables whose earlier images can be planned only once it is undone. */
  tables: number[];
  /** Columns that will come back last in their tables. */
  movedColumns: string[];
  /** The materialized views that it refreshed or dropped. An undo refreshes them once all rows are back. */
  refreshes?: ViewReference[];
  openKeys?: Snapshot;
  /** It only replaced routines, and a generated column calls one. Later rows get their old values back only from the old routine. */
  precedesLaterRows?: true;
}

/** Whether earlier images can be read against the table as the statement left it: it only gained empty columns. */
const outlivesImages = (was: TableShape, is: TableShape | undefined): boolean =>
  is !== undefined &&
  was.file === is.file &&
  was.writes === is.writes &&
  `${layoutOf(is)},`.startsWith(`${layoutOf(was)},`);

/** Whether the text of a type's values has changed. */
function readsOtherwise({ id, labels, attributes }: Recipe, { recipes }: Snapshot): boolean {
  const is = recipes.find((recipe) => recipe.id === id);
  const layout = (members: Recipe["attributes"]) => members?.map((member) => `${member.id} ${member.type}`).join();
  const isRenamed = (was: { id: string; name: string }) =>
    is?.labels?.some((label) => label.id === was.id && label.name !== was.name);
  return layout(attributes) !== layout(is?.attributes) || Boolean(labels?.some(isRenamed));
}

/** As the `before` snapshot knows them. Those that were made again along the way are only in the other. */
function refreshesOf(before: Snapshot, after: Snapshot): ViewReference[] {
  const contents = new Map(after.recipes.map(({ id, cache }) => [id, cache?.contents]));
  return [
    ...before.recipes.flatMap(({ id, cache }) => (cache && cache.contents !== contents.get(id) ? cache.view : [])),
    ...after.recipes.flatMap(({ remadeFrom, cache }) => (remadeFrom && cache ? cache.view : [])),
  ];
}

/** An undo drops an open key and adds it again by one definition, which has to hold on both sides of the statement. */
function guardOpenKeys(script: Script, before: Snapshot, after: Snapshot): void {
  const definitions = after.openKeys?.recipes.map(({ create }) => create).join() ?? "";
  const addresses = new Map(Object.entries(before.fingerprints).map(([address, one]) => [placeOf(one), address]));
  for (const [address, fingerprint] of Object.entries(after.fingerprints)) {
    const name = String(JSON.parse(address)[1].at(-1));
    if (address === (addresses.get(placeOf(fingerprint)) ?? address) || !definitions.includes(name)) continue;
    script.add(
      "clear",
      routineCall("in_the_way", `${fingerprint.label} was renamed while a deferred key was broken`),
      "",
    );
  }
}

const replacesGenerator = (before: Snapshot, after: Snapshot): boolean =>
  before.recipes.some(({ generates }) => generates) &&
  after.recipes.every(({ signature }) => signature) &&
  before.recipes.every(({ id }) => after.recipes.some((is) => is.id === id));

export function inverseOf(script: Script, before: Snapshot, found: Snapshot, values?: ValueRestoration): Inverse {
  const after = asIfKept(before, found);
  const refreshes = refreshesOf(before, found);
  if (found.openKeys) guardOpenKeys(script, before, found);
  deriveInverse(script, before.recipes, after.recipes, values?.lossy ?? new Set());
  const [was, is] = [tablesOf(before), tablesOf(after)];
  const existed = new Set(Object.values(before.fingerprints).map(placeOf));
  // The inverse drops these columns too, and so takes along whatever others have hung on them.
  const regenerated = new Set(
    before.recipes.flatMap(({ id, shape }) =>
      lostExpressions(shape, shape && is.get(shape.oid)).map(({ number }) => `${id} ${number}`),
    ),
  );
  return {
    ...script.stages(),
    ...(refreshes.length > 0 && { refreshes }),
    ...(found.openKeys && { openKeys: found.openKeys }),
    ...(replacesGenerator(before, after) && { precedesLaterRows: true }),
    guards: values?.guards ?? [],
    before: differing(before.fingerprints, after.fingerprints),
    after: differing(after.fingerprints, before.fingerprints),
    scope: Object.keys(after.fingerprints),
    created: Object.entries(after.fingerprints).flatMap(([address, one]) =>
      existed.has(placeOf(one)) && !regenerated.has(placeOf(one)) ? [] : address,
    ),
    undoLoses: values?.undoLoses ?? {},
    tables: [
      ...[...was.values()].flatMap((table) => (outlivesImages(table, is.get(table.oid)) ? [] : (table.identity ?? []))),
      ...before.recipes.flatMap((type) => (type.nestedIn && readsOtherwise(type, after) ? type.nestedIn : [])),
    ],
    movedColumns: [...was.values()].flatMap(({ oid, name, columns }) =>
      columns
        .filter((column) => is.get(oid)?.columns.every((now) => !isSameColumn(column, now)))
        .map((column) => `${name}.${column.name}`),
    ),
  };
}

export const changesAnything = ({ before, after, beforeRows, afterRows, refreshes = [] }: Inverse): boolean =>
  [before, after, beforeRows, afterRows, refreshes].some((part) => Object.keys(part).length > 0);

import { deriveInverse } from "./inverse.ts";
import { differing, type Fingerprints, type Snapshot, type TableShape, tablesOf } from "./recipe.ts";
import type { Item, Script, Stages } from "./script.ts";
import { layoutOf } from "./table-change.ts";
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
}

/** Whether earlier images can be read against the table as the statement left it: it only gained empty columns. */
const outlivesImages = (was: TableShape, is: TableShape | undefined): boolean =>
  is !== undefined &&
  was.file === is.file &&
  was.writes === is.writes &&
  `${layoutOf(is)},`.startsWith(`${layoutOf(was)},`);

export function inverseOf(script: Script, before: Snapshot, after: Snapshot, values?: ValueRestoration): Inverse {
  deriveInverse(script, before.recipes, after.recipes, values?.lossy ?? new Set());
  const [was, is] = [tablesOf(before), tablesOf(after)];
  const existed = new Set(Object.values(before.fingerprints).map(({ id, member }) => `${id} ${member}`));
  return {
    ...script.stages(),
    guards: values?.guards ?? [],
    before: differing(before.fingerprints, after.fingerprints),
    after: differing(after.fingerprints, before.fingerprints),
    scope: Object.keys(after.fingerprints),
    created: Object.entries(after.fingerprints).flatMap(([address, { id, member }]) =>
      existed.has(`${id} ${member}`) ? [] : address,
    ),
    undoLoses: values?.undoLoses ?? {},
    tables: [...was.values()].flatMap((table) =>
      outlivesImages(table, is.get(table.oid)) ? [] : (table.identity ?? []),
    ),
    movedColumns: [...was.values()].flatMap(({ oid, name, columns }) =>
      columns
        .filter((column) => is.get(oid)?.columns.every(({ number }) => number !== column.number))
        .map((column) => `${name}.${column.name}`),
    ),
  };
}

export const changesAnything = ({ before, after, beforeRows, afterRows }: Inverse): boolean =>
  [before, after, beforeRows, afterRows].some((part) => Object.keys(part).length > 0);

import type pg from "pg";
import type { TableName } from "../../../oracle/effect.ts";
import type { ActionFilter } from "../../resource.ts";
import type { RowChange, Values } from "../../undo-plan.ts";
import { actionId, transactionOf } from "./changes.ts";
import {
  type Column,
  findTable,
  type Image,
  keyOf,
  type Layout,
  loadLayouts,
  loadOutline,
  mapColumns,
  rowChange,
} from "./layout.ts";
import { batchesOf, inTransaction, rowsOf } from "../query.ts";

interface Images extends Image {
  layout: string;
}

interface Reader {
  name: string;
  key: string[];
  columns: Column[];
}

/** The live table's key, under the names that its columns had in the layout. */
async function keyIn(client: pg.Client, layout: Layout): Promise<string[]> {
  const oid = findTable(layout);
  if (typeof oid !== "number") return [];
  const table = await loadOutline(client, oid);
  const map = mapColumns(layout, table);
  if ("lost" in map) return [];
  const key = table.key.flatMap(
    (name) => layout.columns[map[table.columns.findIndex((column) => column.name === name)] ?? -1]?.name ?? [],
  );
  return key.length === table.key.length ? key : [];
}

async function readersOf(client: pg.Client, layouts: Layout[]): Promise<Map<string, Reader>> {
  const readers = new Map<string, Reader>();
  for (const layout of layouts) readers.set(layout.id, { ...layout, key: await keyIn(client, layout) });
  return readers;
}

export async function changedRows(client: pg.Client, action: string, limit: number): Promise<RowChange[]> {
  const tx = transactionOf(action);
  const images = tx ? await rowsOf<Images>(client, "images/rows-of", tx, limit) : [];
  const readers = await readersOf(client, await loadLayouts(client, [...new Set(images.map(({ layout }) => layout))]));
  return images.flatMap((image) => {
    const reader = readers.get(image.layout);
    return reader ? [rowChange(reader, image)] : [];
  });
}

/** By the name that the table had then or has now, or by a parent's. */
export function answersTo(layout: Layout, wanted: string): boolean {
  const names: TableName[] = [
    { schema: layout.schema, name: layout.table },
    ...layout.candidates.flatMap((live) => [live, ...live.parents]),
  ];
  const plain = wanted.replaceAll('"', "").toLowerCase();
  return names.some(({ schema, name }) =>
    [name, `${schema}.${name}`].some((form) => form === wanted || form.toLowerCase() === plain),
  );
}

function hasKey(values: Values | null, key: string[], wanted: string): boolean {
  if (!values) return false;
  if (Object.values(keyOf(key, values) ?? {}).join(",") === wanted) return true;
  const pairs = new Set(Object.entries(values).map(([name, value]) => `${name}=${value}`));
  return wanted.split(",").every((pair) => pairs.has(pair.trim()));
}

export async function findActions(client: pg.Client, { table, key, since }: ActionFilter): Promise<string[]> {
  const from = since ?? "-infinity";
  const layouts = (await loadLayouts(client)).filter((layout) => table === undefined || answersTo(layout, table));
  const ids = layouts.map(({ id }) => id);
  if (key === undefined) {
    return (await rowsOf<{ tx: string }>(client, "images/actions-on-layouts", ids, from)).map(({ tx }) => actionId(tx));
  }

  const readers = await readersOf(client, layouts);
  // The last stretch that quoting cannot have changed, and that is a value rather than a column's name.
  const fragment = key.split(/["\\,=]/).at(-1) ?? "";
  const found = new Set<string>();
  await inTransaction(client, async () => {
    for await (const batch of batchesOf<Images & { tx: string }>(
      client,
      "images/images-holding",
      ids,
      from,
      fragment,
    )) {
      for (const image of batch) {
        const reader = readers.get(image.layout);
        if (!reader) continue;
        const change = rowChange(reader, image);
        if (hasKey(change.from, reader.key, key) || hasKey(change.to, reader.key, key)) found.add(actionId(image.tx));
      }
    }
  });
  return [...found];
}

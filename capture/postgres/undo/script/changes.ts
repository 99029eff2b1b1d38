// The part of a script that a person reviews: one entry for each row.
import type { Values } from "../../../undo-plan.ts";
import { rowChange } from "../../images/layout.ts";
import { batchesOf, rowOf } from "../../query.ts";
import type { Target, Undo } from "../workspace.ts";
import { comment, literal } from "./text.ts";

interface Move {
  old_row: string | null;
  new_row: string | null;
  digest: string | null;
}

const pairs = (values: Values, names = Object.keys(values)): string[] =>
  names.map((name) => `[${literal(name)}, ${literal(values[name] ?? null)}]`);

const list = (items: string[], separator = " "): string =>
  items.length > 0 ? `array[${items.join(`,${separator}`)}]` : "null";

/** `loose` are the columns that an update does not put back, such as stamps. */
function cellsOf(target: Target, from: Values | null, to: Values | null, loose: string[]): string[] {
  const names = target.columns.map(({ name }) => name);
  if (!from || !to) {
    const row = from ?? to ?? {};
    // The image has no value for a virtual column, nor for one that will take its default.
    const isBlank = ({ name, generated }: Target["columns"][number]) =>
      row[name] === null && (generated || (!from && target.unfilled.includes(name)));
    return pairs(
      row,
      target.columns.flatMap((column) => (isBlank(column) ? [] : column.name)),
    );
  }
  const keepsKey = target.key.every((name) => from[name] === to[name]);
  return names
    .filter((name) => from[name] !== to[name] && !(keepsKey && loose.includes(name)))
    .map((name) => `[${literal(name)}, ${literal(from[name] ?? null)}, /* → */ ${literal(to[name] ?? null)}]`);
}

function entryOf(target: Target, move: Move, loose: string[]): string {
  const { table, key, from, to } = rowChange(target, move);
  const action = from && to ? "update" : from ? "delete" : "insert";
  const cells = list(cellsOf(target, from, to, loose), action === "update" ? "\n    " : " ");
  return `  ('${action}', ${literal(table)}, ${list(pairs(key ?? {}))}, ${cells}, ${literal(move.digest)})`;
}

/** Returns how many rows it listed. */
export async function listChanges(undo: Undo, target: Target, write: (text: string) => Promise<void>): Promise<number> {
  const { client, rules } = undo;
  const { oid, name, unfilled } = target;
  const rule = JSON.stringify(rules[oid] ?? {});
  const { names: loose } = await rowOf<{ names: string[] }>(client, "undo/script/loose-columns", oid, rule);
  const stamps = Object.keys(rules[oid]?.stamps ?? {});
  const remarks = [
    name,
    ...(stamps.length > 0 ? [`An update also moves these forward: ${stamps.join(", ")}`] : []),
    ...(unfilled.length > 0
      ? [`Where an insert has no value for it, these take the default: ${unfilled.join(", ")}`]
      : []),
  ];
  await write(`\n${remarks.map(comment).join("")}`);

  let listed = 0;
  for await (const moves of batchesOf<Move>(client, "undo/script/moves", oid)) {
    const entries = moves.map((move) => entryOf(target, move, loose));
    await write(
      `insert into pg_temp.belay_change (action, "table", key, cells, digest) values\n${entries.join(",\n")};\n`,
    );
    listed += moves.length;
  }
  return listed;
}

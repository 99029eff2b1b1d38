import { differingParts, printable } from "../../base/text.ts";
import { type Conflict, conflictId, type RowChange, type Values } from "../../capture/undo-plan.ts";
import { columns, indent, paint } from "../output.ts";

const LONGEST_VALUE = 60;
const LONGEST_LINE = 300;
const WIDE_ROW = 8;

export function shorten(text: string, length: number): string {
  const start = Array.from(text.slice(0, 2 * length + 1));
  return printable(start.length > length ? `${start.slice(0, length - 1).join("")}…` : text);
}

/** Text is quoted, so that it cannot pass for NULL or for another column. */
function literal(value: string | null | undefined): string {
  if (value === null || value === undefined) return "NULL";
  const text = shorten(value, LONGEST_VALUE);
  return /^-?\d+(\.\d+)?$/.test(value) ? text : `'${text.replaceAll("'", "''")}'`;
}

function pairs(values: Values, except: Values | null = null): string {
  return Object.entries(values)
    .filter(([column]) => !except || !Object.hasOwn(except, column))
    .map(([column, value]) => `${printable(column)}=${literal(value)}`)
    .join(", ");
}

const rowName = (table: string, key: Values | null) => printable(table) + (key ? ` (${pairs(key)})` : "");

export function changeLine({ table, key, from, to }: RowChange): string {
  const name = rowName(table, key);
  if (!from) return paint("green", `+ ${name} ${pairs(to ?? {}, key)}`.trimEnd());
  if (!to) return paint("red", `- ${name} ${pairs(from, key)}`.trimEnd());
  const edits = Object.keys(to)
    .filter((column) => from[column] !== to[column])
    .map((column) => {
      const [old, current] = [from[column], to[column]];
      // The two marks of a cut have to fit too.
      const parts = old && current ? differingParts([old, current], LONGEST_VALUE - 2) : [old, current];
      return `${printable(column)}: ${parts.map(literal).join(" → ")}`;
    });
  return paint("yellow", `~ ${name} ${edits.join(", ") || "unchanged"}`);
}

export const changeLines = (change: RowChange): string[] => [
  changeLine(change),
  ...indent((change.patch ?? []).map((line) => shorten(line, LONGEST_LINE))),
];

/** In a wide row, the columns on which all three versions agree would bury those that are in conflict. */
function agreedColumns({ kind, before, agent, current }: Conflict): Values {
  if (kind !== "cell-rewritten" || !before || !agent || !current) return {};
  const cells = Object.entries(current);
  if (cells.length <= WIDE_ROW) return {};
  return Object.fromEntries(cells.filter(([name, value]) => before[name] === value && agent[name] === value));
}

export function conflictLines(conflict: Conflict): string[] {
  const { table, key, reason, before, agent, current } = conflict;
  const id = paint("dim", `[${conflictId(conflict)}]`);
  const heading = `${paint("red", "!")} ${table === null ? "" : `${rowName(table, key)}: `}${printable(reason)} ${id}`;
  if (!before && !agent && !current) return [heading];
  const leftOut = { ...agreedColumns(conflict), ...key };
  const versions = Object.entries({ before, agent, current }).map(([name, values]) => [
    paint("dim", name),
    values ? pairs(values, leftOut) || "(it exists)" : "(none)",
  ]);
  return [heading, ...indent(indent(columns(versions)))];
}

/** A row's values as Postgres prints them, in column order. They are never turned into numbers. */
export type Row = readonly (string | null)[];

/** Reads the output of `record_out`. */
export function parseRow(text: string): Row {
  const values: (string | null)[] = [];
  const last = text.length - 1;
  for (let at = 1; at <= last;) {
    let end: number;
    if (text[at] === '"') {
      end = text.indexOf('"', at + 1);
      while (text[end + 1] === '"') end = text.indexOf('"', end + 2);
      if (end < 0) throw new Error("an image has an unclosed quote");
      values.push(text.slice(at + 1, end++).replaceAll(/""|\\\\/g, (pair) => pair.slice(1)));
    } else {
      end = text.indexOf(",", at);
      if (end < 0) end = last;
      values.push(end === at ? null : text.slice(at, end));
    }
    at = end + 1;
  }
  return values;
}

/** Text that `record_in` reads as this row. It quotes more than `record_out` does. */
export function formatRow(row: Row): string {
  return `(${row.map((value) => (value === null ? "" : `"${value.replaceAll(/["\\]/g, "$&$&")}"`)).join(",")})`;
}

export const parseImage = (text: string | null): Row | null => (text === null ? null : parseRow(text));

export const formatImage = (row: Row | null): string | null => row && formatRow(row);

// A script holds users' text only in these two forms, in which neither psql nor a terminal acts on it.
import { printable } from "../../../../base/text.ts";

/** On one line, and the same whatever `standard_conforming_strings` is. */
export function literal(value: string | null): string {
  if (value === null) return "null";
  const escaped = printable(value.replaceAll("\\", "\\\\"));
  return `${escaped === value ? "" : "E"}'${escaped.replaceAll("'", "''")}'`;
}

export const comment = (line: string): string => `-- ${printable(line)}`.trimEnd() + "\n";

import { shellWord } from "../base/text.ts";
import type { UndoOptions } from "./undo-options.ts";

const flag = (name: string, value: string | undefined): string[] => (value === undefined ? [] : [name, value]);

/** What follows `belay` in the command for this undo, quoted for a shell. Times are absolute, since "10m" moves on. */
export function undoWords(options: UndoOptions, more: string[] = []): string {
  const {
    direction,
    id,
    since,
    until,
    selection: { tables = [], columns = [], where } = {},
    exact,
    onConflict,
  } = options;
  const words = [
    ...(exact ? ["--exact"] : []),
    ...flag("--since", since?.toISOString()),
    ...flag("--until", until?.toISOString()),
    ...tables.flatMap((table) => flag("--table", table)),
    ...columns.flatMap((column) => flag("--column", column)),
    ...flag("--where", where),
    ...flag("--on-conflict", onConflict === "abort" ? undefined : onConflict),
  ];
  return [direction, id, ...words, ...more].map(shellWord).join(" ");
}

import { printable } from "../../base/text.ts";
import type { HistoryEntry } from "../../ledger/recovery/machines.ts";
import type { Problem } from "../../recovery/machines/read.ts";
import { nextMove, type OperationView as View } from "../../recovery/machines/view.ts";
import { columns, indent, paint, table } from "../output.ts";
import { formatTime } from "../time.ts";

const RETRIES = { held: "is held back", applied: "is told that the first was applied", free: "goes ahead" };

export const operationTable = (views: View[]): string[] =>
  views.length === 0
    ? ["No action is in doubt."]
    : table(
        ["ACTION", "RUN", "SINCE", "STATE", "FINDING", ""],
        views.map(({ id, run, openedAt, stage, outcome, contained }) => [
          id,
          run,
          formatTime(openedAt),
          stage,
          outcome,
          contained ? paint("red", "contained") : "",
        ]),
      );

export function operationLines(
  view: View & { steps: (HistoryEntry & { at: string })[] },
  command: (words: string) => string,
) {
  const { id, run, machine, stage, outcome, retry, contained, steps } = view;
  const next = nextMove(view);
  const rows = steps.map(({ at, name, to, result, evidence, notes }) => [
    formatTime(at),
    name,
    to ? `→ ${to}` : (result ?? "no change"),
    printable([evidence, ...notes].filter(Boolean).join("; ")),
  ]);
  return [
    `${paint("bold", id)}  ${run}  ${stage}`,
    ...(machine.digest ? [`Machine ${machine.name} ${machine.version}, digest ${machine.digest}`] : []),
    ...indent(columns(rows)),
    `Finding: ${outcome}. An identical retry ${RETRIES[retry]}.${contained ? ` ${paint("red", "The run is contained.")}` : ""}`,
    ...(next ? [next.words ? `${next.text} ${command(next.words + (next.choices ?? []).join("|"))}` : next.text] : []),
  ];
}

export const validLines = (found: Record<"name" | "version" | "digest", string> & { unregistered: Problem[] }) => [
  `${found.name} ${found.version} is valid. Digest ${found.digest}`,
  ...(found.unregistered.length > 0 ? ["Before it can govern anything, BELAY_MACHINES_FILE has to register:"] : []),
  ...indent(
    found.unregistered.map(({ line, cause }) => `line ${line}: ${/the \w+ "[^"]+"/.exec(cause)?.[0] ?? cause}`),
  ),
];

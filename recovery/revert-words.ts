// How an undo meets the tables' own triggers and their other users, in the words of the terminal and the console.
import { counted, printable } from "../base/text.ts";
import type { RevertPlan, UndoPlan } from "../capture/undo-plan.ts";

const WHY_A_STAMP = {
  policy: "the policy file says so",
  trigger: "a trigger moves it forward on update",
  name: "it is named like one, and the run moved it forward",
};

const WHY_A_LOG = {
  policy: "the policy file says so",
  drill: "triggers appended to it again when the undo was drilled",
  name: "it is named like one, and triggers only appended to it",
};

interface Section {
  heading: string;
  lines: string[];
}

const listed = (heading: string, lines: string[]): Section => ({ heading, lines: lines.map(printable) });

function appendedRows(count: number | null, applied: boolean): string {
  if (count === null) return applied ? "triggers may have appended more" : "triggers may append more";
  if (count === 0) return applied ? "none was appended" : "none will be appended";
  const rows = counted(count, "row");
  return applied ? `${rows} ${count === 1 ? "was" : "were"} appended` : `about ${rows} will be appended`;
}

const logLine = ({ table, because, kept, appended }: RevertPlan["logs"][number], applied: boolean): string =>
  `${table} (${WHY_A_LOG[because]}): ${kept > 0 ? `it keeps the run's ${counted(kept, "row")}, and ` : ""}${appendedRows(appended, applied)}`;

function locksOf({ tables, schema, revert }: UndoPlan): Section {
  return listed("Locks, held until it commits", [
    ...(tables.length > 0 ? ["the rows that it changes"] : []),
    ...(schema.length > 0 ? ["the tables that its schema statements alter"] : []),
    ...(revert?.locks ?? []).map(({ table, blocks, reason }) => `all of ${table}, which blocks ${blocks}: ${reason}`),
  ]);
}

export function revertSections(plan: UndoPlan, applied: boolean): Section[] {
  const { stamps = [], logs = [], triggers = [], unannounced = [] } = plan.revert ?? {};
  return [
    listed(
      "Taken for stamps, which move forward and are no conflict",
      stamps.map(({ table, column, because }) => `${table}.${column} (${WHY_A_STAMP[because]})`),
    ),
    listed(
      "Taken for logs, whose rows stay",
      logs.map((log) => logLine(log, applied)),
    ),
    listed(
      "Triggers",
      triggers.map(
        ({ table, trigger, silenced }) =>
          `${trigger} on ${table} ${silenced === null ? "fires" : `is silenced: ${silenced}`}`,
      ),
    ),
    listed(
      "No trigger announces these changes, so tell whatever copies them",
      unannounced.map(({ table, rows }) => `${counted(rows, "row")} of ${table}`),
    ),
    locksOf(plan),
  ].filter(({ lines }) => lines.length > 0);
}

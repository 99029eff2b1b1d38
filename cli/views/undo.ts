import { counted, printable, someOf } from "../../base/text.ts";
import type { UndoPlan } from "../../capture/undo-plan.ts";
import { revertSections } from "../../recovery/revert-words.ts";
import { totals } from "../../recovery/undo-words.ts";
import { indent, table } from "../output.ts";
import { conflictsLines } from "./conflicts.ts";
import { changeLine } from "./rows.ts";

export interface Plan extends UndoPlan {
  irreversible: { action: string; reasons: string[] }[];
  unusedResolutions?: string[];
  applied?: boolean;
}

const andMore = (count: number, noun: string) => (count > 0 ? [`… and ${counted(count, `more ${noun}`)}`] : []);

const countTable = (heading: string[], rows: [string, ...number[]][]) =>
  rows.length === 0
    ? []
    : table(
        heading,
        rows.map(([name, ...counts]) => [printable(name), ...counts.map((count) => count.toLocaleString("en"))]),
      );

function changeSections(plan: UndoPlan): string[][] {
  const { blocked, schema, tables, places = [], sample } = plan;
  // A blocked plan's other rows were not checked against what the conflicts leave, and would read as done.
  if (blocked) return [];
  const unlisted = [...totals(plan).values()].reduce((sum, count) => sum + count, -sample.length);
  const statements = schema.flatMap((statement) => statement.split("\n")).map(printable);
  return [
    statements.length > 0 ? ["Schema:", ...indent(statements)] : [],
    countTable(
      ["TABLE", "INSERT", "UPDATE", "DELETE"],
      tables.map(({ table: name, inserted, updated, deleted }) => [name, inserted, updated, deleted]),
    ),
    countTable(
      ["PLACE", "RESTORE", "REPLACE", "REMOVE"],
      places.map(({ noun, place, restored, replaced, removed }) => [
        `${place} (${noun}s)`,
        restored,
        replaced,
        removed,
      ]),
    ),
    [...sample.map(changeLine), ...andMore(unlisted, places.length > 0 ? "change" : "row")],
  ];
}

function irreversibleLines({ irreversible }: Plan): string[] {
  if (irreversible.length === 0) return [];
  const effects = irreversible.map(({ action, reasons }) => `${action}: ${printable(reasons.join("; "))}`);
  return ["These effects cannot be taken back, and stay:", ...indent(effects)];
}

function noteLines({ notes, threats = [], unusedResolutions: unused = [] }: Plan): string[] {
  const unmet = unused.length > 0 ? [`${counted(unused.length, "choice")} met no conflict: ${someOf(unused)}`] : [];
  return [...notes, ...threats, ...unmet].map((note) => `Note: ${printable(note)}.`);
}

const sectionsOf = (plan: Plan): string[] =>
  [
    ...changeSections(plan),
    ...revertSections(plan, plan.applied ?? false).map(({ heading, lines }) => [`${heading}:`, ...indent(lines)]),
    noteLines(plan),
    conflictsLines(plan),
    irreversibleLines(plan),
  ].map((lines) => lines.join("\n"));

/** It leaves out the parts that are the same in a plan that was `shown` before. */
export function planLines(plan: Plan, shown?: Plan): string[] {
  const known = new Set(["", ...(shown ? sectionsOf(shown) : [])]);
  return sectionsOf(plan).flatMap((section) => (known.has(section) ? [] : [...section.split("\n"), ""]));
}

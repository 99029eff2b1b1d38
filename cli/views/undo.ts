import { counted, printable } from "../../base/text.ts";
import type { UndoPlan } from "../../capture/undo-plan.ts";
import { indent, table } from "../output.ts";
import { changeLine, conflictLines } from "./rows.ts";

export interface Plan extends UndoPlan {
  irreversible: { action: string; reasons: string[] }[];
}

const section = (lines: string[]) => (lines.length > 0 ? [...lines, ""] : []);
const andMore = (count: number, noun: string) => (count > 0 ? [`… and ${counted(count, `more ${noun}`)}`] : []);

/** How many rows, objects and files the plan changes, by noun. */
function totals({ tables, places = [] }: UndoPlan): Map<string, number> {
  const byNoun = new Map<string, number>();
  const add = (noun: string, count: number) => byNoun.set(noun, (byNoun.get(noun) ?? 0) + count);
  if (places.length === 0) add("row", 0);
  for (const { inserted, updated, deleted } of tables) add("row", inserted + updated + deleted);
  for (const { noun, restored, replaced, removed } of places) add(noun, restored + replaced + removed);
  return byNoun;
}

export const extent = (plan: UndoPlan): string =>
  [...totals(plan)].map(([noun, count]) => counted(count, noun)).join(", ");

const countTable = (heading: string[], rows: [string, ...number[]][]) =>
  rows.length === 0
    ? []
    : section(
        table(
          heading,
          rows.map(([name, ...counts]) => [printable(name), ...counts.map((count) => count.toLocaleString("en"))]),
        ),
      );

function changeLines(plan: UndoPlan): string[] {
  const { blocked, tables, places = [], sample } = plan;
  // A blocked plan's other rows were not checked against what the conflicts leave, and would read as done.
  if (blocked) return [];
  const unlisted = [...totals(plan).values()].reduce((sum, count) => sum + count, -sample.length);
  return [
    ...countTable(
      ["TABLE", "INSERT", "UPDATE", "DELETE"],
      tables.map(({ table: name, inserted, updated, deleted }) => [name, inserted, updated, deleted]),
    ),
    ...countTable(
      ["PLACE", "RESTORE", "REPLACE", "REMOVE"],
      places.map(({ noun, place, restored, replaced, removed }) => [
        `${place} (${noun}s)`,
        restored,
        replaced,
        removed,
      ]),
    ),
    ...section([...sample.map(changeLine), ...andMore(unlisted, places.length > 0 ? "change" : "row")]),
  ];
}

function conflictsLines({ conflicts, conflictCount }: UndoPlan): string[] {
  if (conflictCount === 0) return [];
  const listed = [...conflicts.flatMap(conflictLines), ...andMore(conflictCount - conflicts.length, "conflict")];
  return section([`${counted(conflictCount, "conflict")}:`, ...indent(listed)]);
}

function irreversibleLines({ irreversible }: Plan): string[] {
  if (irreversible.length === 0) return [];
  const effects = irreversible.map(({ action, reasons }) => `${action}: ${printable(reasons.join("; "))}`);
  return section(["These effects cannot be taken back, and stay:", ...indent(effects)]);
}

function schemaLines({ schema, notes, blocked }: UndoPlan): string[] {
  if (blocked || schema.length === 0) return [];
  const statements = schema.flatMap((statement) => statement.split("\n")).map(printable);
  return [...section(["Schema:", ...indent(statements)]), ...section(notes.map((note) => `Note: ${printable(note)}.`))];
}

const threatLines = ({ threats = [] }: UndoPlan): string[] =>
  section(threats.map((threat) => `Note: ${printable(threat)}.`));

export const planLines = (plan: Plan): string[] => [
  ...schemaLines(plan),
  ...changeLines(plan),
  ...threatLines(plan),
  ...conflictsLines(plan),
  ...irreversibleLines(plan),
];

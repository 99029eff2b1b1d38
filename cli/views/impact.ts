import { counted, printable } from "../../base/text.ts";
import type { Impact, TableImpact } from "../../recovery/impact.ts";
import { columns, indent, paint } from "../output.ts";
import { formatTime } from "../time.ts";
import { changeLine } from "./rows.ts";

const section = (title: string, lines: string[], none = "none found") => [
  "",
  `${paint("bold", title)}${lines.length > 0 ? "" : ` ${none}`}`,
  ...indent(lines),
];

function tableLines({ table, rows, overlapping, sample }: TableImpact): string[] {
  const doubt = overlapping
    ? `, ${overlapping.toLocaleString("en")} from transactions that were open as the damage began or ended`
    : "";
  const more = rows > sample.length ? [`… and ${counted(rows - sample.length, "more row")}`] : [];
  return [`${printable(table)}: ${counted(rows, "row")}${doubt}`, ...indent([...sample.map(changeLine), ...more])];
}

function period({ since, until }: Impact): string {
  if (since === null) return "No change was found that matches.";
  return until === null
    ? `The damage began at ${formatTime(since)}, and has not been undone in full.`
    : `The damage stood from ${formatTime(since)} until ${formatTime(until)}.`;
}

export function impactLines(impact: Impact): string[] {
  const { edited, referencing, unsure, announced, unseen } = impact;
  const none = unseen.some((gap) => gap.includes("could not be read"))
    ? "unknown, since not all tables could be read"
    : undefined;
  return [
    period(impact),
    ...section("Damaged rows that others edited:", edited.flatMap(tableLines), none),
    ...section("Rows that others wrote, and that refer to a damaged row:", referencing.flatMap(tableLines), none),
    ...(unsure.length > 0
      ? section("Rows that refer to one, and may or may not have been written meanwhile:", unsure.flatMap(tableLines))
      : []),
    ...section("Announced:", columns(announced.map(({ to, count }) => [printable(to), count.toLocaleString("en")]))),
    ...section(
      "Belay cannot see:",
      unseen.map((clause) => `- ${printable(clause)}`),
    ),
  ];
}

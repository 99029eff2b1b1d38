import { counted, printable, someOf } from "../../base/text.ts";
import type { Explanation } from "../../gateway/sql/explain/explanation.ts";
import type { Scripts } from "../../gateway/sql/explain/files.ts";
import type { Checked } from "../../gateway/sql/explain/scripts.ts";
import { refuses } from "../../policy/verdict.ts";
import { columns, graded, indent, paint } from "../output.ts";
import { decisionLines } from "./action.ts";
import { shorten } from "./rows.ts";

export const isRefused = ({ decision }: Explanation): boolean => decision !== undefined && refuses(decision.verdict);

const noteLines = ({ waysOut, error, unchecked }: Explanation): string[] =>
  [
    ...waysOut,
    ...(error ? [`Postgres would reject it: ${error}`] : []),
    ...(unchecked ? [`Not fully checked: ${unchecked}`] : []),
  ].map(printable);

export const explanationLines = (explanation: Explanation): string[] => [
  paint("bold", printable(explanation.statement)),
  ...indent(explanation.decision ? decisionLines(explanation.decision, explanation.effects) : []),
  ...indent(noteLines(explanation)),
  "",
];

function outcomeOf(checked: Checked): string {
  if (isRefused(checked)) return graded(checked.decision?.verdict ?? "");
  if (checked.error) return paint("red", "error");
  return checked.unchecked ? paint("yellow", "unchecked") : graded(checked.decision?.verdict ?? "allow");
}

function summaryLines(all: Checked[], skipped: Scripts["skipped"]): string[] {
  const count = (test: (checked: Checked) => unknown): number => all.filter(test).length;
  const parts = [
    `${count(isRefused)} would be refused`,
    ...(count(({ error }) => error) ? [`${count(({ error }) => error)} rejected by Postgres`] : []),
    ...(count(({ unchecked }) => unchecked) ? [`${count(({ unchecked }) => unchecked)} not fully checked`] : []),
  ];
  const leftOut = [...new Set(skipped.map(({ why }) => why))].map((why) => {
    const files = skipped.filter((one) => one.why === why).map(({ file }) => file);
    return printable(`Left out, as ${why}: ${someOf(files)}.`);
  });
  return [...leftOut, `${counted(all.length, "statement")}: ${parts.join(", ")}. Nothing was changed.`];
}

export function scriptLines(all: Checked[], skipped: Scripts["skipped"]): string[] {
  const heads = columns(
    all.map((checked) => [
      printable(`${checked.file}:${checked.line}`),
      outcomeOf(checked),
      printable(shorten(checked.statement.replaceAll(/\s+/g, " "), 80)),
    ]),
  );
  const lines = all.flatMap((checked, index) => [
    heads[index] ?? "",
    ...indent([...(checked.decision?.grounds ?? []).map(printable), ...noteLines(checked)]),
  ]);
  return [...lines, "", ...summaryLines(all, skipped)];
}

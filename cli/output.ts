import { basename } from "node:path";
import { stripVTControlCharacters, styleText } from "node:util";
import { printable, printableJson, shellWord } from "../base/text.ts";

const COLOURS = new Map<string, "green" | "yellow" | "red">([
  ...["automatic", "allow", "committed", "stable", "ok", "approved", "used"].map((word) => [word, "green"] as const),
  ...["assisted", "warn", "hold", "held", "degraded", "manual", "pending", "unknown", "partly-undone", "expired"].map(
    (word) => [word, "yellow"] as const,
  ),
  ...["impossible", "block", "blocked", "lost", "failed", "denied"].map((word) => [word, "red"] as const),
]);

export function paint(style: "bold" | "dim" | "green" | "yellow" | "red", text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** A band, verdict or state, in the colour of its gravity. */
export const graded = (word: string): string => paint(COLOURS.get(word) ?? "dim", word);

export const indent = (lines: string[]): string[] => lines.map((line) => line && `  ${line}`);

export function columns(rows: string[][]): string[] {
  const width = (cell = "") => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, index) =>
    rows.reduce((widest, row) => Math.max(widest, width(row[index])), 0),
  );
  return rows.map((row) =>
    row
      .map((cell, index) => cell + " ".repeat((widths[index] ?? 0) - width(cell)))
      .join("  ")
      .trimEnd(),
  );
}

export const table = (headings: string[], rows: string[][]): string[] =>
  columns([headings.map((heading) => paint("dim", heading)), ...rows]);

export function print(lines: string[], stream: NodeJS.WriteStream = process.stdout): void {
  const text = lines.map((line) => `${line}\n`).join("");
  stream.write(stream.isTTY ? text : stripVTControlCharacters(text));
}

export const printJson = (value: unknown): void => print([printableJson(value)]);

export const warn = (message: string): void => print([`belay: ${printable(message)}`], process.stderr);

/** Prints a command's result in the form that was asked for. */
export function report({ json }: { json?: boolean }, value: unknown, lines: () => string[]): void {
  if (json) printJson(value);
  else print(lines());
}

/** Prints a JSON array between `opening` and `closing` item by item, since a run may have millions. */
export async function printJsonList(opening: string, items: AsyncIterable<unknown>, closing: string): Promise<void> {
  let separator = "";
  process.stdout.write(`${opening}[`);
  for await (const item of items) {
    process.stdout.write(`${separator}\n${printableJson(item)}`);
    separator = ",";
  }
  process.stdout.write(`]${closing}\n`);
}

/** How to run another command of this Belay, from any folder. */
export function commandLine(words: string, home?: string): string {
  const script = process.argv[1] ?? "belay";
  const installed = basename(script) === "belay" && !script.includes("node_modules");
  const belay = installed ? "belay" : `node ${shellWord(script)}`;
  return `${home ? `BELAY_HOME=${shellWord(home)} ` : ""}${belay} ${words}`;
}

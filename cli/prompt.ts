import { createInterface } from "node:readline/promises";
import { Refused, UsageError } from "../base/errors.ts";
import type { Progress } from "../capture/undo-plan.ts";

export const canAsk = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

export function requireTerminal(command: string): void {
  if (!canAsk()) throw new UsageError(`${command} asks before it acts, and there is no terminal to ask on. Add --yes.`);
}

/** Ctrl-C and Ctrl-D give an empty answer. */
export async function ask(question: string): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(question).catch(() => ""), closed]);
  terminal.close();
  return answer;
}

/** Throws unless the person says yes. */
export async function confirm(question: string): Promise<void> {
  if (!/^y(es)?$/i.test((await ask(`${question} [y/N] `)).trim())) throw new Refused("Nothing was changed.");
}

/** Asks until the answer is one of these, or the start of only one. Undefined for an empty answer. */
export async function choose<Word extends string>(question: string, words: Word[]): Promise<Word | undefined> {
  for (;;) {
    const answer = (await ask(`${question} [${words.join("/")}] `)).trim().toLowerCase();
    if (answer === "") return undefined;
    const [word, another] = words.filter((one) => one.startsWith(answer));
    if (word && !another) return word;
  }
}

const BAR_WIDTH = 24;
const CLEAR_LINE = "\r\u001b[K";
const REDRAW_MS = 200;

export function progressLine({ phase, done, total }: Progress, seconds: number): string {
  const share = Math.min(1, done / Math.max(total, 1));
  const bar = "#".repeat(Math.round(BAR_WIDTH * share)).padEnd(BAR_WIDTH);
  return `[${bar}] ${Math.floor(100 * share)}% ${phase}, ${Math.floor(seconds)} s`;
}

/** Draws on a terminal only, and leaves nothing behind. Its clock runs on while one long statement does. */
export function progressBar() {
  const started = performance.now();
  let progress: Progress = { phase: "finding the actions", done: 0, total: 0 };
  const draw = (text: string) => {
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE + text);
  };
  const timer = setInterval(() => draw(progressLine(progress, (performance.now() - started) / 1000)), REDRAW_MS);
  return {
    update: (latest: Progress): void => void (progress = latest),
    [Symbol.dispose](): void {
      clearInterval(timer);
      draw("");
    },
  };
}

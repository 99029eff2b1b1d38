import type { Rig } from "./rig.ts";

export interface Options {
  rounds: number;
  undoRounds: number;
  seconds: number;
  shrink: number;
  /** The `belay` program of another checkout. */
  against?: string;
}

/** Measures one thing, and returns the lines to print. */
export type Part = (rig: Rig, options: Options) => Promise<string[]>;

/** Each case's results, by round. The cases take turns and the first one rotates, so that drift falls on all alike. */
export async function interleave<Case, Result>(
  { rounds }: Pick<Options, "rounds">,
  cases: readonly Case[],
  measure: (which: Case) => Promise<Result>,
): Promise<Result[][]> {
  const entries = cases.map((which) => ({ which, results: [] as Result[] }));
  for (let round = 0; round < rounds; round++) {
    const first = round % entries.length;
    for (const { which, results } of [...entries.slice(first), ...entries.slice(0, first)])
      results.push(await measure(which));
  }
  return entries.map(({ results }) => results);
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

/** The median of each round's own ratio, and their range. */
export function ratio(values: readonly number[], baseline: readonly number[] = []): string {
  const ratios = values.map((value, round) => value / (baseline[round] ?? NaN));
  return `${median(ratios).toFixed(2)} (${Math.min(...ratios).toFixed(2)}–${Math.max(...ratios).toFixed(2)})`;
}

export const whole = (value: number): string => Math.round(value).toLocaleString("en");

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

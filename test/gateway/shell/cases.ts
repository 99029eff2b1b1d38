import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The commands of cases/NAME.txt, one a line, where ⏎ is a line break. They are model-labelled, and only ever data. */
export const cases = (name: string): string[] =>
  readFileSync(join(import.meta.dirname, "cases", `${name}.txt`), "utf8")
    .split(/\r?\n/)
    .filter(Boolean)
    .map((line) => line.replaceAll("⏎", "\n"));

export const PAUSE_KINDS = ["outside", "no-image", "remote", "belay", "unresolved", "network-code"];

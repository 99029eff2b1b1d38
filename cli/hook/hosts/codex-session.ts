import { closeSync, openSync, readSync } from "node:fs";
import { fieldsOf, textOf } from "./host.ts";

const LONGEST_LINE = 2 ** 18;

function firstLine(file: string): string {
  const [descriptor, bytes] = [openSync(file, "r"), Buffer.alloc(LONGEST_LINE)];
  try {
    return bytes.toString("utf8", 0, readSync(descriptor, bytes)).split("\n", 1)[0] ?? "";
  } finally {
    closeSync(descriptor);
  }
}

/**
 * From 0.177 on, a payload's `cwd` is the folder in which the command runs, and no longer the session's. Only the
 * transcript's first line gives the version, and the session's own folder.
 */
export function sessionOf(transcript: unknown): { root?: string; reportsWorkdir: boolean } {
  try {
    const { cwd, cli_version } = fieldsOf(JSON.parse(firstLine(textOf(transcript) ?? "")).payload);
    const [major = 0, minor = 0] = String(cli_version).split(".").map(Number);
    return { root: textOf(cwd), reportsWorkdir: major > 0 || minor >= 177 };
  } catch {
    return { reportsWorkdir: false };
  }
}

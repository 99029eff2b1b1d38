import { readFileSync } from "node:fs";
import { messageOf, UsageError } from "./errors.ts";

/** Windows PowerShell's `>` writes UTF-16, with a byte order mark. */
const MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };
export const encodingByMark = (bytes: Buffer): string => MARKS[bytes.toString("hex", 0, 2)] ?? "utf-8";

/** A file that the user named, without its byte order mark. `what` says which, as in "the policy file". */
export function readTextFile(what: string, file: string, encodingOf = (_bytes: Buffer) => "utf-8"): string {
  try {
    const bytes = readFileSync(file);
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch (error) {
    throw new UsageError(`Cannot read ${what} ${file}: ${messageOf(error)}`);
  }
}

import { readFileSync } from "node:fs";
import { messageOf, UsageError } from "./errors.ts";

/** A file that the user named, without its byte order mark. `what` says which, as in "the policy file". */
export function readTextFile(what: string, file: string, encodingOf = (_bytes: Buffer) => "utf-8"): string {
  try {
    const bytes = readFileSync(file);
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch (error) {
    throw new UsageError(`Cannot read ${what} ${file}: ${messageOf(error)}`);
  }
}

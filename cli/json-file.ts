import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { UsageError } from "../base/errors.ts";
import { encodingByMark, readTextFile } from "../base/text-file.ts";

interface JsonFile {
  root: Node;
  /** An error that names the line. */
  fault: (offset: number, problem: string) => UsageError;
}

/** Written as the policy file is: JSON with comments and trailing commas. `what` is capitalised, as in "Manifest". */
export function readJsonFile(what: string, file: string, example: string): JsonFile {
  const text = readTextFile(`the ${what.toLowerCase()}`, file, encodingByMark);
  const fault = (offset: number, problem: string) =>
    new UsageError(`${what} ${file}, line ${text.slice(0, offset).split(/\r\n?|\n/).length}: ${problem}.`);
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [error] = errors;
  if (!root) throw fault(0, `it holds no JSON. Write ${example}`);
  if (error) throw fault(error.offset, `it is not valid JSON (${printParseErrorCode(error.error)}). Write ${example}`);
  return { root, fault };
}

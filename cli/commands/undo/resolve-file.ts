import { getNodePath, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { UsageError } from "../../../base/errors.ts";
import { readTextFile } from "../../../base/text-file.ts";
import type { Resolution } from "../../../capture/undo-plan.ts";
import { repeatedKey } from "../../../policy/file.ts";

const CHOICES: readonly Resolution[] = ["keep", "restore", "subtract"];
const SHAPE = 'Write {"CONFLICT_ID": "keep"}, with the ids that --dry-run lists';

/** Written as the policy file is: JSON with comments and trailing commas. */
export function readResolutions(file: string): Map<string, Resolution> {
  const text = readTextFile("the resolve file", file);
  const fault = (offset: number, problem: string) =>
    new UsageError(`Resolve file ${file}, line ${text.slice(0, offset).split("\n").length}: ${problem}.`);
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  const [error] = errors;
  if (root?.type !== "object") throw fault(root?.offset ?? 0, `it holds no JSON object. ${SHAPE}`);
  if (error) throw fault(error.offset, `it is not valid JSON (${printParseErrorCode(error.error)})`);
  const repeated = repeatedKey(root);
  if (repeated) throw fault(repeated.offset, `the key "${getNodePath(repeated).at(-1)}" is given twice`);
  return new Map(
    root.children?.map(({ offset, children: [key, value] = [] }) => {
      const choice = CHOICES.find((one) => one === value?.value);
      if (!choice) throw fault(offset, `the choice for ${key?.value} must be "keep", "restore" or "subtract"`);
      return [key?.value, choice];
    }),
  );
}

import { findNodeAtLocation, getNodePath, getNodeValue, parseTree, printParseErrorCode } from "jsonc-parser";
import type { Node, ParseError } from "jsonc-parser";
import { UsageError } from "../base/errors.ts";
import { policyFileSchema, type PolicyFile } from "./schema.ts";

type Path = (string | number)[];

/** JSON.parse would keep the last of two equal keys, and so drop a matcher or a verdict. */
export function repeatedKey(node: Node): Node | undefined {
  const children = node.children ?? [];
  const keys = node.type === "object" ? children.map((property) => property.children?.[0]?.value) : [];
  const repeated = children[keys.findIndex((key, index) => keys.indexOf(key) < index)];
  return repeated?.children?.[1] ?? children.map(repeatedKey).find(Boolean);
}

/** `rule "keep-payments": key "match.table"` */
function placeName(root: Node, path: Path): string {
  const [, index, ...inside] = path;
  if (typeof index !== "number") return path.length > 0 ? `key "${path.join(".")}"` : "the file";
  const id: unknown = findNodeAtLocation(root, ["rules", index, "id"])?.value;
  const rule = typeof id === "string" && id ? `rule "${id}"` : `rule ${index + 1}`;
  const keys = inside.filter((key) => typeof key === "string");
  return keys.length > 0 ? `${rule}: key "${keys.join(".")}"` : rule;
}

const nearestNode = (root: Node, path: Path): Node =>
  findNodeAtLocation(root, [...path]) ?? nearestNode(root, path.slice(0, -1));

export function parsePolicyFile(file: string, text: string): PolicyFile {
  const fault = (offset: number, problem: string) =>
    new UsageError(`Policy file ${file}, line ${text.slice(0, offset).split("\n").length}: ${problem}.`);

  const syntaxErrors: ParseError[] = [];
  const root = parseTree(text, syntaxErrors, { allowTrailingComma: true });
  const [syntaxError] = syntaxErrors;
  if (syntaxError && /^(?:[ \t]*(?:#.*|---)?\r?\n)*\s*(?:- )?\w+:/.test(text))
    throw fault(0, "it is YAML, and a policy must be JSON");
  if (syntaxError) throw fault(syntaxError.offset, `it is not valid JSON (${printParseErrorCode(syntaxError.error)})`);
  if (!root) throw fault(0, "it is empty");

  const repeated = repeatedKey(root);
  if (repeated) throw fault(repeated.offset, `${placeName(root, getNodePath(repeated))} is given twice`);

  const parsed = policyFileSchema.safeParse(getNodeValue(root));
  if (parsed.success) return parsed.data;
  // A misspelt key also shows as a missing one, and the misspelling is the better clue.
  const { issues } = parsed.error;
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  const path = (issue?.path ?? []).filter((key) => typeof key !== "symbol");
  throw fault(nearestNode(root, path).offset, `${placeName(root, path)} ${issue?.message}`);
}

import { statSync } from "node:fs";
import { join } from "node:path";
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import type { z } from "zod";
import { messageOf, UsageError } from "../../base/errors.ts";
import { readTextFile } from "../../base/text-file.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { type Fault, type Machine, machineShape, type Path } from "./format.ts";
import { brokenRules } from "./rules.ts";

export interface Problem {
  line: number;
  cause: string;
}

export interface MachineFile {
  file: string;
  machine: Machine;
  digest: string;
  locate: (faults: Iterable<Fault>) => Problem[];
}

const LARGEST_BYTES = 128 * 1024;
const MOST_ALIASES = 100;
const MOST_PROBLEMS = 20;

export class InvalidMachine extends UsageError {
  readonly problems: Problem[];

  constructor(
    readonly file: string,
    problems: Problem[],
  ) {
    const first = problems.toSorted((a, b) => a.line - b.line).slice(0, MOST_PROBLEMS);
    super(first.map(({ line, cause }) => `${file}, line ${line}: ${cause}`).join("; "));
    this.problems = first;
  }
}

/** Of its meaning, so that comments, layout and line endings make no difference. */
export const machineDigest = (machine: Machine): string => digestOf(JSON.stringify(machine));

/** Where the deepest part of the path that exists is written. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    // One transition may stand in place of a list.
    if (step === 0 && isMap(node)) continue;
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    const item = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(item)) break;
    offset = item.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}

export function faultsOf(issue: z.core.$ZodIssue): Fault[] {
  const { path } = issue;
  if (issue.code === "unrecognized_keys")
    return issue.keys.map((key) => ({ path: [...path, key], cause: "unknown key" }));
  if (issue.code === "invalid_key") return [{ path, cause: issue.issues[0]?.message ?? issue.message }];
  return [{ path, cause: issue.input === undefined ? "it is missing" : issue.message }];
}

export const describeFault = ({ path, cause }: Fault): string =>
  path.length > 0 ? `${path.join(".")}: ${cause}` : cause;

function dataOf(document: Document, refuse: (offset: number, cause: string) => never): unknown {
  const aliases: number[] = [];
  visit(document, { Alias: (_, { range }) => void aliases.push(range?.[0] ?? 0) });
  const [first = 0] = aliases;
  if (aliases.length > MOST_ALIASES) refuse(first, `it has over ${MOST_ALIASES} aliases`);
  try {
    return document.toJS({ maxAliasCount: MOST_ALIASES });
  } catch (error) {
    return refuse(first, messageOf(error));
  }
}

/** `path` is a RECOVERY.yaml, or the folder that holds one. */
export const machineFileAt = (path: string): string =>
  statSync(path, { throwIfNoEntry: false })?.isDirectory() ? join(path, "RECOVERY.yaml") : path;

/** Checks shape and rules. */
export function readMachine(path: string): MachineFile {
  const file = machineFileAt(path);
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats && (!stats.isFile() || stats.size > LARGEST_BYTES))
    throw new UsageError(`${file} cannot be a machine, which is a file of at most ${LARGEST_BYTES / 1024} kB.`);
  const lineCounter = new LineCounter();
  const document = parseDocument(readTextFile("the machine", file), {
    lineCounter,
    prettyErrors: false,
    logLevel: "error",
  });
  const problem = (offset: number, cause: string): Problem => ({ line: lineCounter.linePos(offset).line || 1, cause });
  const refuse = (offset: number, cause: string): never => {
    throw new InvalidMachine(file, [problem(offset, cause)]);
  };
  const locate = (faults: Iterable<Fault>) =>
    [...faults].slice(0, MOST_PROBLEMS).map((fault) => problem(offsetOf(document, fault.path), describeFault(fault)));

  // A warning is a tag or a directive that would be ignored.
  for (const { pos, message } of [...document.errors, ...document.warnings]) refuse(pos[0], message);
  const shaped = machineShape.safeParse(dataOf(document, refuse), { reportInput: true });
  if (!shaped.success) throw new InvalidMachine(file, locate(shaped.error.issues.flatMap(faultsOf)));
  const problems = locate(brokenRules(shaped.data));
  if (problems.length > 0) throw new InvalidMachine(file, problems);
  return { file, machine: shaped.data, digest: machineDigest(shaped.data), locate };
}

import { homedir } from "node:os";
import type { Effect } from "../oracle/effect.ts";
import { compileGlobs, expandBraces, splitList } from "./glob.ts";
import type { Matchers } from "./schema.ts";
import { compileTablePatterns } from "./table-pattern.ts";
import type { Rule, Verdict } from "./verdict.ts";

type EffectTest = (effect: Effect) => boolean;

const LETTER_CASE = { tool: "any", op: "any", bucket: "exact", key: "exact", path: "exact" } as const;

/** What people call the entries. An MCP tool may have such a name too, so a rule matches both. */
const ENTRY_NAMES = new Map(
  Object.entries({
    sql: "postgres postgresql pg psql db database",
    s3: "aws minio object objects storage",
    shell: "bash sh zsh terminal file files fs",
  }).flatMap(([entry, names]) => names.split(" ").map((name) => [name, entry] as const)),
);

/** A host shows an MCP tool as `mcp__SERVER__TOOL`. */
const toolsMeant = (glob: string) => [
  glob,
  ENTRY_NAMES.get(glob.toLowerCase()) ?? glob.replace(/^mcp__.+?__(?=[^*])/, ""),
];

/** Effects have absolute paths, so a relative glob such as `.env` stands for that path in any folder. */
function anchored(glob: string): string {
  const inHome = /^(?:~|\$HOME|\$\{HOME\})(\/.*)?$/s.exec(glob);
  if (inHome) return homedir() + (inHome[1] ?? "");
  return /^[/*]/.test(glob) ? glob : `*/${glob.replace(/^\.\//, "")}`;
}

/** A name may hold a comma or a percent sign, so it is read both ways: a rule only ever restricts. `**` may be no folder at all. */
const readings = (glob: string) =>
  [...new Set([glob, ...splitList(glob)].flatMap((one) => [one, one.replaceAll("%", "*")]))].flatMap((one) =>
    expandBraces(one.replaceAll("**/", "{*/,}")),
  );

/** A folder stands for all that is in it. */
const withContents = (glob: string) => [glob.replace(/\/$/, ""), glob.replace(/\/?$/, "/*")];

const GLOBS_MEANT = {
  tool: toolsMeant,
  op: (glob: string) => [glob],
  bucket: (glob: string) => [glob.replaceAll("%", "*")],
  key: (glob: string) => readings(glob).flatMap((one) => [one, one.replace(/^\//, "").replace(/\/$/, "/*")]),
  path: (glob: string) => readings(glob).map(anchored).flatMap(withContents),
};

function effectTests(match: Matchers): EffectTest[] {
  const tests: EffectTest[] = [];
  for (const field of ["tool", "op", "bucket", "key", "path"] as const) {
    const globs = match[field]?.flatMap(GLOBS_MEANT[field]);
    const pattern = globs && compileGlobs(globs, LETTER_CASE[field]);
    if (pattern) tests.push((effect) => effect[field] !== undefined && pattern.test(effect[field]));
  }
  if (match.table) {
    const named = compileTablePatterns(match.table);
    tests.push(({ table, parents = [] }) => (table !== undefined && named(table)) || parents.some(named));
  }
  if (match.database) {
    const named = compileGlobs(match.database, "any");
    tests.push(({ databases = [] }) => databases.some((name) => named.test(name)));
  }
  if (match.noWhere !== undefined) tests.push(({ noWhere = false }) => noWhere === match.noWhere);
  return tests;
}

function rowsReach({ minRows = 0, minRunRows = 0 }: Matchers, selected: Effect[], runRows: number): boolean {
  const measured = selected.flatMap(({ rows }) => rows ?? []);
  const rows = measured.reduce((sum, count) => sum + count, 0);
  return measured.length > 0 && rows >= minRows && rows + runRows >= minRunRows;
}

export function compileRule(id: string, match: Matchers, verdict: Verdict, reason?: string): Rule {
  const tests = effectTests(match);
  const countsRows = match.minRows !== undefined || match.minRunRows !== undefined;
  return {
    judge(effects, runRows) {
      const selected = effects.filter((effect) => tests.every((test) => test(effect)));
      const [first] = selected;
      if (!first || (countsRows && !rowsReach(match, selected, runRows))) return undefined;
      return { id, verdict, reason: reason ?? `a rule covers the ${first.op} of ${first.subject}` };
    },
  };
}

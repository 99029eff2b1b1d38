import type { TableName } from "../oracle/effect.ts";
import { compileGlobs, expandBraces, literalSource, splitList } from "./glob.ts";

type TableTest = (table: TableName) => boolean;

const PART = String.raw`"(?:[^"]|"")+"|[^."]+`;
const QUALIFIED = new RegExp(`^(?:(${PART})\\.)?(${PART})$`);
/** A regular expression, or another language's quotes. */
const OTHER_SYNTAX = /^['`^]|\.\+$/;

/** A quoted name holds no wildcard, so its braces are not expanded either. */
export const alternatives = (pattern: string): string[] =>
  splitList(pattern).flatMap((one) => (one.includes('"') ? [one] : expandBraces(one).map((name) => name.trim())));

export const isTablePattern = (pattern: string): boolean =>
  alternatives(pattern).every((one) => QUALIFIED.test(one) && !OTHER_SYNTAX.test(one));

/** As in SQL, letter case matters only inside double quotes. */
function compilePart(part: string): RegExp {
  if (!part.startsWith('"')) return compileGlobs([part.replaceAll("%", "*")], "any");
  return new RegExp(`^${literalSource(part.slice(1, -1).replaceAll('""', '"'))}$`, "u");
}

function compileAlternative(pattern: string): TableTest {
  const [, schemaPart, namePart = ""] = QUALIFIED.exec(pattern) ?? [];
  const name = compilePart(namePart);
  if (schemaPart === undefined) return (table) => name.test(table.name);
  const schema = compilePart(schemaPart);
  // A table that the catalog could not place may be in any schema.
  return (table) => name.test(table.name) && (table.schema === null || schema.test(table.schema));
}

export function compileTablePatterns(patterns: string[]): TableTest {
  const tests = patterns.flatMap(alternatives).map(compileAlternative);
  return (table) => tests.some((test) => test(table));
}

const forPostgres = ({ source, ignoreCase }: RegExp): string => (ignoreCase ? `(?i)${source}` : source);

/** The same pattern as regular expressions that Postgres can match. */
export const tablePatternSources = (pattern: string): { name: string; schema?: string }[] =>
  alternatives(pattern).map((one) => {
    const [, schema, name = ""] = QUALIFIED.exec(one) ?? [];
    return { name: forPostgres(compilePart(name)), schema: schema && forPostgres(compilePart(schema)) };
  });

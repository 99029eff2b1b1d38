import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { encodeText } from "../../gateway/sql/classify/encoding.ts";
import { findCuts } from "../../gateway/sql/classify/large/cuts.ts";
import { parseLarge } from "../../gateway/sql/classify/large/parse-large.ts";
import { loadParser } from "../../gateway/sql/classify/parse.ts";
import { splitQuery } from "../../gateway/sql/classify/split.ts";
import { UTF8 } from "../gateway/sql/classify/connect.ts";
import { RUNS } from "./damage.ts";

beforeAll(loadParser);

/** A long list takes many times as long to parse as a string. */
const FEWER_RUNS = { ...RUNS, numRuns: Math.ceil(RUNS.numRuns / 5) };

const PADDING = "ab".repeat(2100);
const dialect = fc.constantFrom(
  UTF8,
  { ...UTF8, standardConformingStrings: false },
  { ...UTF8, clientEncoding: "SJIS" },
);

/** The first fact of a syntax error quotes the parser, which may quote a string that was cut. */
const withoutReason = ({ statements, syntaxError }) =>
  syntaxError ? { guesses: statements[0].facts.slice(1), span: statements[0].span } : statements;

/** The share of the cases that were parsed, and from a shorter copy. */
async function shareThatAgree(query: fc.Arbitrary<string>, runs: typeof RUNS) {
  let shortened = 0;
  const property = fc.asyncProperty(query, dialect, async (sql, inDialect) => {
    const bytes = encodeText(sql, inDialect);
    const [large, whole] = [await parseLarge(bytes, inDialect), splitQuery(bytes, inDialect)];
    expect(withoutReason(large)).toEqual(withoutReason(whole));
    if (!whole.syntaxError && (await findCuts(bytes, inDialect, Infinity)).cuts.length > 0) shortened++;
  });
  await fc.assert(property, runs);
  return shortened / runs.numRuns;
}

test("no quote, escape or comment in a long string or comment hides a statement", async () => {
  const odd = fc.constantFrom(..."''|\\\\|\\|\\'|'|'\n'|' -- '\n'|\"|$$|$a$|$a|--|/*|*/|/**/|\n|;|表|%| ".split("|"));
  const inside = fc
    .array(fc.array(odd, { maxLength: 1 }), { minLength: 3, maxLength: 3 })
    .map(([first, middle, last]) => [first, PADDING, middle, ", f(); truncate t; select ", last].flat().join(""));
  const around = fc.constantFrom(
    "'@'",
    "e'@'",
    "N'@'",
    "$$@$$",
    "$a$@$a$",
    "1 /* @ */",
    "1 -- @\n",
    "1 +/* @ */ 1",
    "date'@'",
    "a$$ || '@'",
  );
  const value = fc.tuple(around, inside).map(([frame, text]) => frame.replace("@", () => text));
  const frame = fc.constantFrom(
    "select @",
    "delete from t where a = @",
    "delete from t where a like @",
    "update t set a = g(@)",
    "select set_config('search_path', @, false)",
    "alter table t add a text default @",
  );
  const statement = fc.tuple(frame, value).map(([sql, text]) => sql.replace("@", () => text));
  const query = fc.array(statement, { minLength: 1, maxLength: 2 }).map((each) => `${each.join(";")}; drop table u`);
  expect(await shareThatAgree(query, RUNS)).toBeGreaterThan(0.3);
});

test("a long list of any values means the same as when it is parsed whole", async () => {
  const value = fc.constantFrom(
    ..."1|2|-1|-$1|$2|-1::int|+1|'表)'|null|true|a|v|t.null|t.true|f(1)|f(2)|g(1)|date '1'".split("|"),
    ..."a @ -v|a @-v|a::float(1)|a::float(53)|(select a from u)|(select a from v)|nextval('s') /* , */".split("|"),
    "set_config('a.b', '', true)",
    "set_config('belay.b', '', true)",
    `'${PADDING}'`,
    `array[${"0, ".repeat(105)} h()]`,
  );
  const frame = fc.constantFrom(
    (items) => `insert into t values (${items.join("), (")}) on conflict (a) do update set a = 1, b = 1`,
    (items) => `delete from t where a in (${items.join()})`,
    (items) => `delete from t where a = any (array[${items.join()}]) or a not in (${items.join()})`,
    (items) => `update t set a = a + 1, b = array[${items.join()}] where 1 in (${items.join()})`,
    (items) => `select 1 in (select ${items.join()} from u, v, a, t), 1 in (values (${items.join("), (")}))`,
  );
  const statement = fc
    .tuple(frame, fc.array(value, { minLength: 3 }))
    .map(([build, items]) => build([...Array(100).fill("0"), ...items, ...items, "0"]));
  const query = fc.array(statement, { minLength: 1, maxLength: 2 }).map((each) => each.join(";"));
  expect(await shareThatAgree(query, FEWER_RUNS)).toBeGreaterThan(0.5);
});

import { beforeAll, expect, test } from "vitest";
import { encodeText } from "../../../../gateway/sql/classify/encoding.ts";
import { findCuts } from "../../../../gateway/sql/classify/large/cuts.ts";
import { parseLarge } from "../../../../gateway/sql/classify/large/parse-large.ts";
import { loadParser, parseQuery } from "../../../../gateway/sql/classify/parse.ts";
import { splitQuery } from "../../../../gateway/sql/classify/split.ts";
import { Transcript } from "../../../../gateway/sql/commit/transcript.ts";
import { UTF8 } from "./connect.ts";

const ESCAPING = { ...UTF8, standardConformingStrings: false };
const SJIS = { ...UTF8, clientEncoding: "SJIS" };
const LONG = "ab".repeat(2500);
const list = (item: (index: number) => string, length = 150) => Array.from({ length }, (_, at) => item(at)).join(", ");

beforeAll(loadParser);

async function bytesLeft(sql: string, dialect = UTF8) {
  const bytes = encodeText(sql, dialect);
  const { cuts } = await findCuts(bytes, dialect, Infinity);
  return cuts.reduce((left, { start, end, filler }) => left - (end - start) + filler.length, bytes.length);
}

async function expectSameAsWhole(sql: string, dialect = UTF8) {
  const bytes = encodeText(sql, dialect);
  const whole = splitQuery(bytes, dialect);
  expect(whole.syntaxError).toBe(false);
  expect(await parseLarge(bytes, dialect)).toEqual(whole);
}

const GROWING: [string, (times: number) => string, typeof UTF8?][] = [
  ["a string", (n) => `insert into t values ('${"it''s;".repeat(n)}')`],
  ["a string with escapes", (n) => `update t set v = E'${"\\';\\\\".repeat(n)}' where id = 1`],
  ["backslashes in a plain string", (n) => `update t set v = '${"\\';\\\\".repeat(n)}'`, ESCAPING],
  ["a string of many lines", (n) => `select ${"'a;' -- '\n".repeat(n)}`],
  ["a dollar-quoted string", (n) => `select f($a$${"$$';$b".repeat(n)}$a$)`],
  ["text that is not ASCII", (n) => `insert into t select '${"é😀".repeat(n)}'`],
  ["Shift JIS", (n) => `insert into t select e'${"表表表".repeat(n)}'`, SJIS],
  ["a string in a condition", (n) => `delete from t where v = '${"hello".repeat(n)}'`],
  ["a comment", (n) => `do $$ begin end $$ /* ${"/* é' */".repeat(n)} */`],
  ["line comments", (n) => `${"-- it's\n".repeat(n)} delete from t`],
  ["rows", (n) => `insert into t values ${list((i) => `(${i}, '${i}', ${i % 3 ? "null" : -1.5}, now())`, n)}`],
  ["rows of parameters", (n) => `update t set v = a from (values ${list((i) => `($${i + 1}::int)`, n)}) u (a)`],
  ["an IN list", (n) => `delete from t where kind = 1 and lower(id) in (${list((i) => `'${i}'`, n)})`],
  ["an IN list of rows", (n) => `select from t where (a, b) not in (${list((i) => `(${i}, 'x')`, n)})`],
  ["an array", (n) => `delete from t where id = any (array[${list((i) => `[${i}, 1e-${i % 9}]`, n)}])`],
];

test.each(GROWING)("what is parsed does not grow with %s, and means the same", async (_, build, dialect) => {
  expect(await bytesLeft(build(9000), dialect)).toBe(await bytesLeft(build(3000), dialect));
  await expectSameAsWhole(`begin; ${build(1200)}; drop table t`, dialect);
});

test.each([
  ["DO", `do $$ begin perform '${LONG}'; drop table t; end $$`],
  ["a function's body", `create function f() returns void language sql as 'select ''${LONG}''; delete from t'`],
  ["dblink", `select dblink_exec('db', 'select ' || lower('${LONG}'))`],
  ["a query as an argument", `select pg_catalog."query_to_xml" /**/ ('select ''${LONG}'' from f()', true, true, '')`],
  ["a function whose name is escaped", `select U&"set\\005fconfig"('search_path', '${LONG}, belay', false)`],
  ["a setting", `set search_path = '${LONG}'`],
  ["a database's name", `select pg_terminate_backend(pid) from pg_stat_activity where datname = '${LONG}'`],
  ["a pattern that matches anything", `delete from t where v like '${"%".repeat(5000)}'`],
  ["strings that are compared", `delete from t where '${LONG}' = E'\\141${LONG.slice(1)}'`],
  ["lists that are compared", `delete from t where array[${list(String)}, 0] <> array[${list(String, 200)}, 0]`],
  ["a list that holds the value sought", `delete from t where 120 in (${list(String)})`],
])("nothing is left out of %s", async (_, sql) => {
  expect(await bytesLeft(sql)).toBe(sql.length);
  await expectSameAsWhole(sql);
});

const MANY = (item: string) => list(() => item, 120);

test.each([
  ["a table that was a column before", `select 1 in (select ${MANY("v")} from t, v, u)`],
  ["an operator that was two before", `insert into t values ${MANY("(a @ -b)")}, (a @-b), (1)`],
  ["a type that its precision chooses", `insert into t values ${MANY("(a::float(1))")}, (a::float(53)), (1)`],
  [
    "the value sought by a CASE",
    `delete from t where case when 1 and a then b end in (${MANY("case when 2 and a then b end")}, case when 1 and a then b end, 0)`,
  ],
  ...["(@ = a and b)", "@ + t.or"].map((operand) => {
    const [sought, other] = [operand.replace("@", "1"), operand.replace("@", "2")];
    return [`the value ${sought}`, `delete from t where ${sought} in (${MANY(other)}, ${sought}, 0)`];
  }),
  ["a call after many of another", `insert into t values ${MANY("(f(1))")}, (g(1)), ${MANY("(f(2))")}`],
])("no long list hides %s", (_, sql) => expectSameAsWhole(sql));

test.each([
  ["UTF8", Buffer.from([0xff])],
  ["SJIS", Buffer.from([0x81, 0x27])],
  ["EUC_TW", Buffer.from([0xc4, 0xa1])],
])("bytes that cannot be read as %s make a query unknown, also deep in a string", async (clientEncoding, odd) => {
  const bytes = Buffer.concat([Buffer.from(`select '${LONG}`), odd, Buffer.from("'")]);
  const dialect = { ...UTF8, clientEncoding };
  expect(splitQuery(bytes, dialect).syntaxError).toBe(true);
  expect(await parseLarge(bytes, dialect)).toEqual(splitQuery(bytes, dialect));
});

test.each([
  ["one value", () => `update t set v = '${"a".repeat(20_000_000)}' where id = 1`],
  ["many rows", () => `insert into t values ${"(1,'a',null,now()),".repeat(100_000)}(2,last(),3,4)`],
  ["many columns", () => `insert into t select ${list((i) => `f(${i})`, 10_000)}`],
])("a large statement of %s is understood, and little of it is kept", async (_, build) => {
  const parsed = await parseQuery(Buffer.from(build()), UTF8);
  expect(parsed.syntaxError).toBe(false);
  expect(parsed.statements[0].facts).toContainEqual(expect.objectContaining({ is: "write", table: { name: "t" } }));
  expect(JSON.stringify(parsed).length).toBeLessThan(3000);
});

test.each(["'", '"', "$a$", "/*"])("a %s that never closes is a syntax error", async (opening) => {
  expect((await parseLarge(Buffer.from(`select '${LONG}', ${opening}${LONG}`), UTF8)).syntaxError).toBe(true);
});

test("what cannot be parsed is guessed from the whole text", async () => {
  const bytes = Buffer.from(`select from from '${LONG}; drop table belay.image'`);
  expect(await parseLarge(bytes, UTF8)).toEqual(splitQuery(bytes, UTF8));
});

test("long lists within long lists are refused before the search for cuts takes the memory", async () => {
  const nested = `[${"0,".repeat(101)}`.repeat(5000) + `0${",0]".repeat(5000)}`;
  const { statements } = await parseLarge(Buffer.from(`select array${nested}`), UTF8);
  expect(statements[0].facts).toEqual([expect.objectContaining({ kind: "forbidden" })]);
});

test("a text has the same digest whole or in pieces, and every character counts", () => {
  const digestOf = (sent) =>
    new Transcript().followedBy({ parameters: () => [], ...sent }, { routines: [], stored: [] });
  for (const middle of ["a", LONG.repeat(10)]) {
    const whole = digestOf({ sql: () => `select '${middle}'  ,1` });
    const pieces = digestOf({ pieces: () => [" ", " select '", middle, "' ", " ", ",1 ", "\n"] });
    expect([pieces.digest, pieces.shown]).toEqual([whole.digest, whole.shown]);
    expect(digestOf({ sql: () => `select '${middle}'  ,2` }).digest).not.toBe(whole.digest);
  }
});

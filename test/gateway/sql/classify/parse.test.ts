import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { Classifier } from "../../../../gateway/sql/classify/classify.ts";
import { decodeText, encodeText } from "../../../../gateway/sql/classify/encoding.ts";
import { loadParser, parseQuery } from "../../../../gateway/sql/classify/parse.ts";
import { effects, parse, UTF8, verdict } from "./connect.ts";

const ESCAPING = { ...UTF8, standardConformingStrings: false };
const encoded = (clientEncoding: string) => ({ ...UTF8, clientEncoding });
const texts = ({ statements }) => statements.map(({ text }) => text);
const withoutCatalog = new Classifier(() => Promise.reject(new Error("the catalog was asked")));

beforeAll(loadParser);

test.each(["", " ", ";;", "-- nothing", "/* a /* b */ */"])("`%s` has no statements", async (sql) => {
  expect(await parse(sql)).toEqual({ statements: [], syntaxError: false });
});

test.each([
  ["start transaction", { control: { kind: "begin" } }],
  ["end", { control: { kind: "commit", chain: false } }],
  ["abort and chain", { control: { kind: "rollback", chain: true } }],
  ["rollback to a", { control: { kind: "rollback-to", savepoint: "a" } }],
  ["prepare transaction 'g'", { control: { kind: "prepare", gid: "g" } }],
  ["commit prepared 'g'", { control: { kind: "commit-prepared", gid: "g" } }],
  ['prepare "P" as select 1', { prepares: "P" }],
  ["deallocate p", { deallocates: "p" }],
  ["deallocate all", { deallocates: true }],
  ["discard all", { deallocates: true }],
])("%s", async (sql, expected) => expect((await parse(sql)).statements).toMatchObject([expected]));

test("spans tile the query, and each parses alone as its own statement", async () => {
  const statement = fc.constantFrom(
    "select 1",
    "select 'é;日本'",
    "select $a$;$a$",
    'select 1 as "é;"',
    "select 'a\\\\', n'\\\\', e'\\';'",
    "select 'a' -- ;\n '\\\\'",
    "create function f() returns int begin atomic select 1; select 2; end",
  );
  const gap = fc.constantFrom(";", " ; ", ";;\n", " /* é; */ ;", "; -- it's\n");
  const dialect = fc.constantFrom(UTF8, ESCAPING, encoded("GB18030"), encoded("EUC_KR"), {
    ...ESCAPING,
    clientEncoding: "GBK",
  });
  const property = fc.asyncProperty(
    fc.array(fc.tuple(statement, gap), { minLength: 1 }),
    dialect,
    async (parts, chosen) => {
      const bytes = encodeText(parts.flat().join(""), chosen);
      const { statements, syntaxError } = await parseQuery(bytes, chosen);
      expect([syntaxError, statements.length]).toEqual([false, parts.length]);
      let at = 0;
      for (const { span, text } of statements) {
        expect(span).toMatchObject({ start: at, charactersBefore: decodeText(bytes.subarray(0, at), chosen).length });
        expect(texts(await parseQuery(bytes.subarray(at, (at = span.end)), chosen))).toEqual([text]);
      }
      expect(at).toBe(bytes.length);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a character outside the basic plane counts once", async () => {
  expect((await parse("select '😀';select 1")).statements[1].span).toEqual({
    start: 14,
    end: 22,
    charactersBefore: 11,
  });
});

test("a backslash ends a string or not as the connection says", async () => {
  const sql = "select 'a\\'; drop table t; --'";
  expect((await parse(sql)).statements).toHaveLength(2);
  expect((await parse(sql, ESCAPING)).statements).toHaveLength(1);
  const hidden = "select 'a\\''; drop table t; --'";
  expect((await parse(hidden)).statements).toHaveLength(1);
  expect(texts(await parse(hidden, ESCAPING))).toEqual(["select 'a\\''", "drop table t; --'"]);
});

test("the second byte of a Shift JIS character is not a backslash", async () => {
  const bytes = encodeText("select e'表'; select 2", encoded("SJIS"));
  expect(bytes.includes("\\")).toBe(true);
  expect(texts(await parseQuery(bytes, encoded("SJIS")))).toEqual(["select e'表'", "select 2"]);
});

test.each([
  ["LATIN1", "é"],
  ["LATIN5", "ğ"],
  ["LATIN9", "€"],
  ["LATIN10", "ș"],
  ["ISO_8859_5", "ж"],
  ["WIN866", "ж"],
  ["WIN874", "ก"],
  ["WIN1250", "ő"],
  ["KOI8U", "ї"],
  ["EUC_JP", "日"],
  ["EUC_CN", "日"],
  ["BIG5", "日"],
  ["UHC", "한"],
])("%s can be read", async (encoding, character) => {
  const bytes = encodeText(`select '${character}'`, encoded(encoding));
  expect(texts(await parseQuery(bytes, encoded(encoding)))).toEqual([`select '${character}'`]);
});

test("SQL_ASCII means the server's encoding", () => {
  expect(decodeText(Buffer.from([0xe9]), { ...UTF8, clientEncoding: "SQL_ASCII", serverEncoding: "LATIN1" })).toBe("é");
});

test.each([
  ["UTF8", "UTF8", "select '\xff'", true],
  ["EUC_TW", "UTF8", "select '\xa4\xa1'", true],
  ["EUC_TW", "UTF8", "select 'a'", false],
  ["SQL_ASCII", "SQL_ASCII", "select '\xc3\xa9'", false],
])("from %s to %s, %j is unreadable: %s", async (clientEncoding, serverEncoding, sql, expected) => {
  const dialect = { ...UTF8, clientEncoding, serverEncoding };
  expect((await parseQuery(Buffer.from(sql, "latin1"), dialect)).syntaxError).toBe(expected);
});

test.each([
  ["selec 1", "write unknown", []],
  ['oops; DROP /* it */ TABLE IF EXISTS app."Payment"', "write unknown", ["drop app.Payment dropsData"]],
  ["oops; truncate table a; delete from b where 1=1", "write unknown", ["delete ?.b noWhere", "truncate ?.a"]],
  [
    "oops; update a set n = 1 where id = 1; update b x set n = 1",
    "write unknown",
    ["update ?.a", "update ?.b noWhere"],
  ],
  ["oops; drop schema belay", "write forbidden unknown", ["drop an object that could not be parsed dropsData"]],
])("`%s` is one unknown statement", async (sql, expectedVerdict, expectedEffects) => {
  const { statements, syntaxError } = await parse(sql);
  expect([syntaxError, statements.map(({ span }) => span.end)]).toEqual([true, [sql.length]]);
  const classification = await withoutCatalog.classify(statements[0]);
  expect([verdict(classification), effects(classification)]).toEqual([expectedVerdict, expectedEffects]);
});

test("any bytes at all get an answer", async () => {
  const property = fc.asyncProperty(
    fc.uint8Array(),
    fc.constantFrom(UTF8, ESCAPING, encoded("SJIS")),
    async (bytes, dialect) => {
      const { statements } = await parseQuery(Buffer.from(bytes), dialect);
      expect(statements.at(-1)?.span.end ?? bytes.length).toBe(bytes.length);
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 500 });
});

test.each([30_000, 200_000])("%i nested additions are unknown, and harm no later query", async (depth) => {
  expect((await parse(`select ${"1+".repeat(depth)}1`)).syntaxError).toBe(true);
  expect((await parse(`select ${depth}`)).syntaxError).toBe(false);
  expect((await parse(`select '${"a".repeat(depth)}'`)).syntaxError).toBe(false);
});

import fc from "fast-check";
import { loadModule, parseSync } from "libpg-query";
import { beforeAll, expect, test } from "vitest";
import { shapeOf } from "../../../../gateway/sql/classify/shape.ts";

const shape = (sql: string) => shapeOf(Buffer.from(sql));

beforeAll(() => loadModule());

test("queries that differ only in their literals have one shape", () => {
  expect(shape("SELECT a FROM t1 WHERE id = 7 AND v = 'it''s';")).toBe(
    shape("SELECT a FROM t1 WHERE id = 123.5 AND v = '';"),
  );
  expect(shape("select 1")).toBeDefined();
});

test.each([
  ["select * from t1", "select * from t2"],
  ['select "1"', 'select "2"'],
  [`select "'", f(), "'"`, `select "'", g(), "'"`],
  ["select 1", "select '1'"],
])("`%s` and `%s` differ", (one, other) => expect(shape(one)).not.toBe(shape(other)));

test.each([
  "select e'\\''",
  "select $$a$$",
  "select 1 -- '",
  "select /* ' */ 1",
  "select 'é'",
  "select u&'a'",
  "explain (analyze 0) delete from t",
  "select 1; execute p(1)",
  "fetch 1 from c",
  `select '${"a".repeat(5000)}'`,
])("`%.40s` has no shape", (sql) => expect(shape(sql)).toBeUndefined());

function treeWithoutLiterals(sql: string) {
  try {
    return JSON.stringify(parseSync(sql), (key, value) =>
      /^A_Const$|location$|_len$|list_(start|end)$/.test(key) ? 0 : value,
    );
  } catch {
    return undefined;
  }
}

test("queries of one shape have one parse tree, apart from its literals", () => {
  const glue = fc.constantFrom(
    ",",
    " ",
    "\n",
    "+",
    "-",
    "||",
    ",f(1),",
    ",t",
    ",e",
    ",x",
    ",n",
    ".",
    '"',
    "'",
    ";select ",
    "",
  );
  const piece = fc.constantFrom("'", "''", '"', "a", "1", ";", ",g(),", "\n", "-", "*", "/", "\\", "$");
  const string = fc.array(piece, { maxLength: 3 }).map((pieces) => `'${pieces.join("")}'`);
  const number = fc.constantFrom("0", "12", "1.5", "99999999999", "1e3", "0x1", "1_0");
  const pair = fc.oneof(fc.tuple(string, string), fc.tuple(number, number));
  let compared = 0;
  const property = fc.property(fc.array(fc.tuple(glue, pair), { minLength: 1, maxLength: 4 }), (parts) => {
    const queries = [0, 1].map(
      (side) => `select ${parts.map(([before, literals]) => before + literals[side]).join("")}`,
    );
    if (shape(queries[0]) === undefined || shape(queries[0]) !== shape(queries[1])) return;
    // A query that does not parse runs nothing, whatever it was taken for.
    const [one, other] = queries.map(treeWithoutLiterals);
    if (!one || !other) return;
    compared++;
    expect(one).toBe(other);
  });
  fc.assert(property, { seed: 3, numRuns: 30_000 });
  expect(compared).toBeGreaterThan(500);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { formatRow, parseRow } from "../../../../capture/postgres/images/row-text.ts";
import { shiftDecimal } from "../../../../capture/postgres/undo/delta.ts";
import { RowMerge } from "../../../../capture/postgres/undo/merge.ts";
import { createDatabase } from "../../../support/database.ts";

const awkward = fc.option(
  fc.string({ unit: fc.constantFrom("a", ",", '"', "\\", "(", ")", " ", "\n", "$", "é", "😀") }),
);
const decimal = fc
  .tuple(fc.bigInt({ min: -(10n ** 25n), max: 10n ** 25n }), fc.stringMatching(/^(\.\d{1,6})?$/))
  .map((parts) => parts.join(""));

test("a row's text is read and written as Postgres does", async () => {
  await using database = await createDatabase("create type trio as (a text, b text, c text)");
  const property = fc.asyncProperty(fc.tuple(awkward, awkward, awkward), async (row) => {
    const [{ printed, a, b, c }] = await database.query(
      "select row($1::text, $2::text, $3::text)::text as printed, ($4::trio).*",
      [...row, formatRow(row)],
    );
    expect([parseRow(printed), parseRow(formatRow(row)), [a, b, c]]).toEqual([row, row, row]);
  });
  await fc.assert(property, { seed: 31, numRuns: 400 });
});

test("a lone NULL is one value, and a cut-off image is an error", () => {
  expect(parseRow("()")).toEqual([null]);
  expect(() => parseRow('(1,"a)')).toThrow("unclosed");
});

test("decimals are shifted exactly as Postgres would", async () => {
  await using database = await createDatabase();
  const property = fc.asyncProperty(fc.tuple(decimal, decimal, decimal), async (terms) => {
    const exact = "select $1::numeric - ($3::numeric - $2::numeric) = $4::numeric as same";
    expect(await database.query(exact, [...terms, shiftDecimal("numeric", ...terms)])).toEqual([{ same: true }]);
  });
  await fc.assert(property, { seed: 32, numRuns: 400 });
});

test("the agent's decimal places go with its amount, and other types are left to the server", () => {
  expect(shiftDecimal("numeric", "12.125", "10", "10.125")).toBe("12");
  expect(shiftDecimal("numeric", "1.50", "0.25", "2.25")).toBe("-0.50");
  expect(shiftDecimal("numeric", "NaN", "1", "2")).toBeUndefined();
  expect(shiftDecimal("real", "3", "1", "2")).toBeUndefined();
});

/** Writes by the agent and by others to one row of three numbers. An assigned value is one that no sum reaches. */
const history = fc.array(fc.record({ byAgent: fc.boolean(), column: fc.nat(2), adds: fc.boolean() }), { maxLength: 8 });

function play(writes, overwrite = false) {
  const [live, alone] = [
    ["0", "0", "0"],
    ["0", "0", "0"],
  ];
  const steps = writes.flatMap(({ byAgent, column, adds }, index) => {
    const before = [...live];
    for (const row of byAgent ? [live] : [live, alone])
      row[column] = `${adds ? Number(row[column]) + 2 ** index : 1000 * (index + 1)}`;
    return byAgent ? [{ before, after: [...live], deltas: new Set(adds ? [column] : []), at: index }] : [];
  });
  const columns = live.map((_, index) => ({ index, name: `c${index}`, optional: false }));
  const shift = async (_, current, before, after) => shiftDecimal("integer", current, before, after) ?? null;
  async function undo() {
    const merge = new RowMerge(live, {
      columns,
      shift,
      isAmount: () => true,
      wasAssigned: async () => false,
      choice: overwrite ? "restore" : undefined,
    });
    for (const step of steps.toReversed()) await merge.takeBack(step);
    return merge.finish();
  }
  return { alone, undo };
}

test("a merge gives what the others alone would have left, and conflicts only over a cell that the agent assigned", async () => {
  const property = fc.asyncProperty(history, async (writes) => {
    const followsAgent = (adds) => (write, index) =>
      !write.byAgent &&
      writes
        .slice(0, index)
        .some((earlier) => earlier.byAgent && earlier.column === write.column && earlier.adds === adds);
    // Others' statements are not seen, so their assignment over the agent's delta passes for another delta.
    fc.pre(!writes.some((write, index) => !write.adds && followsAgent(true)(write, index)));
    const { alone, undo } = play(writes);
    const conflict = { conflict: "cell-rewritten", reason: expect.any(String), subtractable: true };
    expect(await undo()).toEqual(writes.some(followsAgent(false)) ? conflict : { row: alone });
    expect(await play(writes, true).undo()).toHaveProperty("row");
  });
  await fc.assert(property, { seed: 33, numRuns: 3000 });
});

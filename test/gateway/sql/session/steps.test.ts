import fc from "fast-check";
import { expect, test } from "vitest";
import { Steps } from "../../../../gateway/sql/commit/steps.ts";

const adds = (column) => [{ relation: 1, deltas: [column], others: [] }];
const sets = (column) => [{ relation: 1, deltas: [], others: [column] }];

test("statements share a step until a column is both added to and assigned", () => {
  const steps = new Steps();
  expect([adds("n"), sets("note"), adds("n"), sets("n")].map((next) => steps.enter(next))).toEqual([
    undefined,
    undefined,
    undefined,
    1,
  ]);
  expect([steps.deltas(0, 1), steps.deltas(1, 1)]).toEqual([["n"], []]);
});

test("the server is told the step again once its setting may have been lost", () => {
  const steps = new Steps();
  steps.disturb();
  expect(steps.enter(adds("n"))).toBeUndefined();
  steps.cut();
  expect(steps.enter(adds("n"))).toBe(1);
  steps.disturb();
  expect(steps.enter(adds("n"))).toBe(2);
});

test("no column counts as a delta in a step where something may have assigned it", () => {
  const column = fc.constantFrom("a", "b");
  const statement = fc.oneof(
    column.map(adds),
    column.map(sets),
    fc.constant([{ relation: 1, deltas: [], others: "all" as const }]),
    fc.constant("unknown" as const),
  );
  const property = fc.property(fc.array(statement), (statements) => {
    const steps = new Steps();
    let current = 0;
    const placed = statements.map((assignments) => ({
      assignments,
      step: (current = steps.enter(assignments) ?? current),
    }));
    for (const { assignments, step } of placed) {
      const { deltas, others } = assignments === "unknown" ? { deltas: [], others: "all" } : assignments[0];
      expect(steps.deltas(step, 1).filter((name) => others === "all" || others.includes(name))).toEqual([]);
      expect(steps.deltas(step, 1)).toEqual(expect.arrayContaining(deltas));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

import { expect, test } from "vitest";
import { nextSteps } from "../../cli/commands/undo/conclusion.ts";

test.each([
  ["a definition", null, true],
  ["a folder or a database", { database: "test_shop" }, false],
])("overwrite is offered for %s that is in use only if it can help", (_, key, isOffered) => {
  const outcome = { blocked: true, actions: 1, conflicts: [{ kind: "in-use", reason: "", key }] };
  const steps = nextSteps(outcome, { direction: "undo", onConflict: "abort" }, (changes) => changes?.onConflict ?? "");
  expect(steps.some(({ command }) => command === "overwrite")).toBe(isOffered);
});

test.each([
  [[{ kind: "object-changed", choices: ["keep", "restore"] }], '"keep" | "restore"}'],
  [
    [{ kind: "in-use" }, { kind: "cell-rewritten", choices: ["keep", "restore", "subtract"] }],
    '"keep" | "restore" | "subtract"}',
  ],
])("the resolve file is described by the choices that the conflicts offer", (conflicts, choices) => {
  const outcome = { blocked: true, actions: 1, conflicts: conflicts.map((conflict) => ({ reason: "", ...conflict })) };
  const steps = nextSteps(outcome, { direction: "undo", onConflict: "abort" }, (changes) => changes?.resolve ?? "");
  expect(steps.find(({ command }) => command === "choices.json").purpose).toContain(`{"CONFLICT_ID": ${choices}`);
});

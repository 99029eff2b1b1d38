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

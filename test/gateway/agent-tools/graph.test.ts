import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { newId } from "../../../base/ids.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { consequenceGraph } from "../../../recovery/graph.ts";
import { approver } from "../capabilities/scene.ts";
import { scratchFolder } from "../../support/folder.ts";

async function scene() {
  const ledger = await openLedger(scratchFolder());
  onTestFinished(() => ledger.close());
  return { ledger, newRun: async (parent?) => (await ledger.startRun({ parent })).run.id };
}

const actionOf = (run, effects = 1): Action => ({
  id: newId("act"),
  run,
  entry: "s3",
  at: "2030-01-01T00:00:00.000Z",
  status: "committed",
  verdict: "allow",
  band: "automatic",
  score: 100,
  statements: ["x".repeat(2000)],
  effects: Array.from({ length: effects }, (_, n) => ({
    tool: "s3",
    op: "put",
    subject: "",
    bucket: "b",
    key: `${n}`,
  })),
  hazards: [],
  reasons: [],
  grounds: [],
  rules: [],
  proof: null,
  images: "kept",
  approval: null,
});

test("pages are bounded, have no loose edge, and together hold each of the family's actions once", async () => {
  const { ledger, newRun } = await scene();
  const shapes = fc.array(fc.tuple(fc.nat(3), fc.nat(60)), { maxLength: 12 });
  const property = fc.asyncProperty(shapes, fc.integer({ min: 1, max: 5 }), async (shape, limit) => {
    const outsider = await newRun();
    const root = await newRun(outsider);
    const child = await newRun(root);
    const runs = [outsider, root, child, await newRun(child)];
    const actions = shape.map(([run, effects]) => actionOf(runs[run], effects));
    for (const action of actions) await ledger.recordAction(action);

    const seen: string[] = [];
    let before: string | undefined;
    do {
      const { nodes, edges, older } = await consequenceGraph(ledger, root, { limit, before });
      const ids = new Set(nodes.map(({ id }) => id));
      expect(edges.filter(({ from, to }) => !ids.has(from) || !ids.has(to))).toEqual([]);
      expect(new Set([root, ...edges.map(({ to }) => to)])).toEqual(ids);
      expect(ids.has(outsider)).toBe(false);
      expect(nodes.length).toBeLessThanOrEqual(3 + 25 + 26 * limit);
      seen.unshift(...nodes.filter(({ type }) => type === "action").map(({ id }) => id));
      before = older;
    } while (before);
    expect(seen).toEqual(actions.filter(({ run }) => run !== outsider).map(({ id }) => id));
  });
  await fc.assert(property, { seed: 8, numRuns: 8 });
});

test("an old hold stays on the first page, with the step that is missing now", async () => {
  const { ledger, newRun } = await scene();
  const run = await newRun();
  const asked = { digest: "d", request: "r", needed: 1, preview: { statements: [], rows: [] }, action: actionOf(run) };
  const { id } = await ledger.requestApproval(asked);
  for (let n = 0; n < 3; n++) await ledger.recordAction(actionOf(run));
  const steps = async () =>
    (await consequenceGraph(ledger, run, { limit: 1 })).nodes.filter(({ type }) => type === "step");

  expect(await steps()).toMatchObject([{ command: "belay keygen" }]);
  await approver(ledger);
  expect(await steps()).toMatchObject([{ command: `belay approve ${id}` }]);
  await ledger.freeze();
  expect(await steps()).toMatchObject([{ command: "belay thaw" }]);
  await ledger.revokeRun(run);
  expect(await steps()).toMatchObject([{ step: "none" }]);
});

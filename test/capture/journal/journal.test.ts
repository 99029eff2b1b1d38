import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { newId } from "../../../base/ids.ts";
import { JournalResource } from "../../../capture/journal/resource.ts";
import { PendingAction } from "../../../capture/journal/pending.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { checkRuns } from "../../../recovery/monitor.ts";
import { Resources } from "../../../capture/registry.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { scratchFolder } from "../../support/folder.ts";

const RECORD = {
  ...({ entry: "s3", status: "pending", images: "kept", verdict: "allow", band: "automatic", score: 100 } as const),
  reasons: [],
  grounds: [],
  rules: [],
  statements: [],
  effects: [],
  hazards: [],
  proof: null,
  approval: null,
};

/** Named cells that get a new stamp with every write, a restore included, as objects do. */
async function cells() {
  const ledger = await openLedger(scratchFolder());
  onTestFinished(() => ledger.close());
  const live = new Map();
  const faults = { restoresLeft: Infinity, outcome: { outcome: "unknown", reason: "no answer" } as object };
  let stamp = 0;
  const read = (name) => live.get(name) ?? { value: null, stamp: 0 };
  const write = (name, value) => live.set(name, { value, stamp: value === null ? 0 : ++stamp }).get(name);
  const driver = {
    observe: async (name) => read(name),
    identity: (state) => String(state.stamp),
    holds: async ({ current, wanted }) => current.value === wanted.value,
    obstacles: async () => [],
    stage: () => 0,
    keep: async ({ current }) => current,
    async restore({ target, wanted }) {
      const state = write(target, wanted.value);
      if (faults.restoresLeft-- <= 0) throw new Error("the answer was lost");
      return state;
    },
    outcome: async () => faults.outcome,
    erase: async () => {},
    label: (name) => ({ noun: "cell", place: name.startsWith("other") ? "other" : "sheet", key: { name } }),
    values: ({ value }) => (value === null ? null : { value }),
  };
  class Cells extends JournalResource {
    async openDriver() {
      return driver;
    }
  }
  const journal = new Resources(ledger, [new Cells({ id: "cell" }, { ledger })]);

  async function newRun() {
    const { id: run } = (await ledger.startRun()).run;
    async function begin(target) {
      const change = { target, before: read(target), after: null };
      const action = {
        ...RECORD,
        id: newId("act"),
        run,
        at: new Date().toISOString(),
        expiresAt: "2040-01-01T00:00:00.000Z",
      };
      return {
        change,
        pending: await PendingAction.begin(ledger, action, { kind: "cell", intent: {}, changes: [change] }),
      };
    }
    return {
      begin,
      set: async (target, value) => {
        const { change, pending } = await begin(target);
        await pending.applied([{ ...change, after: write(target, value) }]);
        return pending.action.id;
      },
      undo: (choices = {}) =>
        applyUndo(ledger, journal, { id: run, direction: "undo", onConflict: "abort", ...choices }),
      async setAll(targets, value) {
        const befores = targets.map(read);
        const { pending } = await begin(targets[0]);
        await pending.applied(
          targets.map((target, at) => ({ target, before: befores[at], after: write(target, value) })),
        );
        return pending.action.id;
      },
      statuses: async () => (await ledger.actions(run)).map(({ status }) => status),
    };
  }
  const values = () => Object.fromEntries([...live].flatMap(([name, { value }]) => (value ? [[name, value]] : [])));
  return { ledger, journal, faults, write, values, newRun, ...(await newRun()) };
}

test("any run is undone whole or action by action, and redone, however often the undo is cut short", async () => {
  const sheet = await cells();
  let serial = 0;
  const writes = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.boolean()), { minLength: 1, maxLength: 6 });
  const property = fc.asyncProperty(writes, fc.nat(3), async (steps, restores) => {
    const { set, undo } = await sheet.newRun();
    const [states, actions] = [[sheet.values()], [] as string[]];
    for (const [name, removes] of steps) {
      actions.push(await set(name, removes ? null : `v${serial++}`));
      states.push(sheet.values());
    }
    sheet.faults.restoresLeft = restores;
    await undo();
    sheet.faults.restoresLeft = Infinity;
    expect(await undo()).toMatchObject({ blocked: false });
    expect(sheet.values()).toEqual(states[0]);
    expect(await undo({ direction: "redo" })).toMatchObject({ applied: true, actions: steps.length });
    for (const id of actions.toReversed()) {
      expect(sheet.values()).toEqual(states.pop());
      expect(await undo({ id })).toMatchObject({ applied: true, actions: 1 });
    }
    expect(sheet.values()).toEqual(states[0]);
  });
  await fc.assert(property, { seed: 6, numRuns: 40 });
  expect(await sheet.ledger.verify()).toMatchObject({ intact: true });
});

test.each([
  ["abort", { a: "agent's second", b: "agent's" }],
  ["skip", { a: "person's" }],
  ["overwrite", { a: "first" }],
])("a write between two of the run's is a conflict: %s", async (onConflict, expected) => {
  const sheet = await cells();
  sheet.write("a", "first");
  await sheet.set("a", "agent's first");
  sheet.write("a", "person's");
  await sheet.set("a", "agent's second");
  await sheet.set("b", "agent's");
  expect(await sheet.undo({ onConflict })).toMatchObject({ blocked: onConflict === "abort" });
  expect(sheet.values()).toEqual(expected);
});

test("an action of which a selection or a skip leaves something is partly undone, until the rest is undone or all is redone", async () => {
  const sheet = await cells();
  const id = await sheet.setAll(["a", "b", "other"], "agent's");
  vi.spyOn(sheet.ledger.journal, "markReversed").mockRejectedValueOnce(new Error("killed"));
  await expect(sheet.undo({ selection: { tables: ["other"] } })).rejects.toThrow("killed");
  expect(await sheet.undo({ selection: { tables: ["other"] } })).toMatchObject({ applied: true, actionsLeft: 1 });
  expect([sheet.values(), await sheet.statuses()]).toEqual([{ a: "agent's", b: "agent's" }, ["partly-undone"]]);
  await sheet.undo({ direction: "redo" });
  expect([Object.keys(sheet.values()), await sheet.statuses()]).toEqual([["a", "b", "other"], ["committed"]]);

  sheet.write("a", "person's");
  await sheet.undo({ onConflict: "skip" });
  expect([sheet.values(), await sheet.statuses()]).toEqual([{ a: "person's" }, ["partly-undone"]]);
  await sheet.undo({ onConflict: "overwrite" });
  expect([sheet.values(), await sheet.statuses()]).toEqual([{}, ["undone"]]);
  const kinds: string[] = [];
  for await (const { kind, subject } of sheet.ledger.entries()) if (subject === id) kinds.push(kind);
  expect(kinds.slice(-4)).toEqual(["undo", "redo", "undo", "undo"]);
});

test("what the first release skipped and marked undone stays so, and is redone", async () => {
  const sheet = await cells();
  const id = await sheet.setAll(["a", "b"], "agent's");
  sheet.write("a", "person's");
  await sheet.undo({ onConflict: "skip" });
  const { journal } = sheet.ledger;
  await journal.saveProgress([{ ...(await journal.changesOf(id, 1))[0], progress: "skipped" }]);
  await journal.markReversed([(await sheet.ledger.action(id)) as never], "undone");

  expect(await sheet.undo()).toMatchObject({ blocked: false, actions: 0 });
  await sheet.undo({ direction: "redo" });
  expect([sheet.values(), await sheet.statuses()]).toEqual([{ a: "person's", b: "agent's" }, ["committed"]]);
  expect(await sheet.undo()).toMatchObject({ blocked: true, conflictCount: 1 });
});

test("a run can be undone once the run that overwrote it has been", async () => {
  const sheet = await cells();
  const later = await sheet.newRun();
  await sheet.set("a", "one");
  await later.set("a", "two");
  expect((await checkRuns(sheet.ledger, sheet.journal)).map(({ state }) => state).toSorted()).toEqual([
    "degraded",
    "stable",
  ]);
  await later.undo();
  expect(await sheet.undo()).toMatchObject({ applied: true });
  expect(sheet.values()).toEqual({});
});

test("a redo gives back what an overwriting undo replaced", async () => {
  const sheet = await cells();
  await sheet.set("a", "agent's");
  sheet.write("a", "person's");
  await sheet.undo({ onConflict: "overwrite" });
  await sheet.undo({ direction: "redo" });
  expect(sheet.values()).toEqual({ a: "person's" });
});

test("of two undos at once, one applies", async () => {
  const sheet = await cells();
  await sheet.set("a", "agent's");
  const results = await Promise.all([sheet.undo(), sheet.undo()]);
  expect(results.filter(({ applied }) => applied)).toHaveLength(1);
});

test("a change whose outcome is unknown is not undone until the driver can tell", async () => {
  const sheet = await cells();
  const { change, pending } = await sheet.begin("a");
  const after = sheet.write("a", "whose?");
  await pending.unknown();
  expect(await sheet.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "outcome-unknown" }] });
  expect(await sheet.undo({ onConflict: "skip" })).toMatchObject({ actionsLeft: 1 });
  expect(await sheet.statuses()).toEqual(["unknown"]);
  sheet.faults.outcome = { outcome: "applied", changes: [{ ...change, after }] };
  expect(await sheet.undo()).toMatchObject({ applied: true });
  expect(sheet.values()).toEqual({});
});

test("a run whose images have expired is lost", async () => {
  const sheet = await cells();
  await sheet.set("a", "agent's");
  expect(await sheet.journal.expire(new Date("2039-12-31"))).toBe(0);
  expect(await sheet.journal.expire(new Date("2040-01-01"))).toBe(1);
  expect(await sheet.undo()).toMatchObject({ blocked: true, conflicts: [{ kind: "images-gone" }] });
  expect(await checkRuns(sheet.ledger, sheet.journal)).toMatchObject([{ state: "lost", retired: true }]);
});

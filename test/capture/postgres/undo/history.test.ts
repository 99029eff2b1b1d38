import { expect, test } from "vitest";
import { ACCOUNTS, afterWrites, expectBlocked, expectUndone, kinds, rows } from "./scene.ts";
import { MOVE_FUNCTION } from "../../../support/outside-effect.ts";

const THREE_ACTIONS = [
  "update account set plan = 'a', balance = balance + 1 where id = 2",
  "delete from account where id = 1",
  "update account set plan = 'b' where id = 2",
];
const statuses = async (scene) => (await scene.actions()).map(({ status }) => status);

test("one action is undone and redone alone, while its run stays connected", async () => {
  const scene = await afterWrites(ACCOUNTS, THREE_ACTIONS);
  const damaged = await scene.state();
  const [first, second] = await scene.actions();
  expect(kinds(await expectBlocked(scene, { id: first.id }))).toEqual(["cell-rewritten"]);

  await expectUndone(scene, { id: second.id });
  expect(await statuses(scene)).toEqual(["committed", "undone", "committed"]);
  expect((await scene.agent.query("table note")).rowCount).toBe(1);
  expect(await scene.undo({ id: second.id })).toMatchObject({ applied: false, actions: 0, conflicts: [] });

  await expectUndone(scene, { id: second.id, direction: "redo" });
  expect(await scene.state()).toEqual(damaged);
});

test("--since undoes the later part, the rest can follow, and one redo brings back both", async () => {
  const scene = await afterWrites(ACCOUNTS, THREE_ACTIONS);
  const damaged = await scene.state();
  const [, second] = await scene.actions();
  await expectUndone(scene, { since: new Date(second.at) });
  expect(await rows(scene, "account")).toEqual(["1,1@shop,free,100", "2,2@shop,a,101", "3,3@shop,free,100"]);
  await expect(scene.undo({ id: second.id, direction: "redo" })).rejects.toThrow("redo their whole run");

  for (let round = 0; round < 2; round++) {
    await expectUndone(scene);
    expect(await scene.state()).toEqual(scene.start);
    await expectUndone(scene, { direction: "redo" });
    expect(await scene.state()).toEqual(damaged);
  }
  expect(await statuses(scene)).toEqual(["committed", "committed", "committed"]);
});

test("a redo stops at later work too, and cannot skip it", async () => {
  const scene = await afterWrites(ACCOUNTS, THREE_ACTIONS);
  await expectUndone(scene);
  await scene.direct.query("insert into note values (5, 1, 'a customer wrote this')");
  expect(kinds(await expectBlocked(scene, { direction: "redo" }))).toEqual(["child-gained"]);
  await expect(scene.undo({ direction: "redo", onConflict: "skip" })).rejects.toThrow("cannot skip");
});

test("another run's later work is someone else's, and undoing that run clears the way", async () => {
  const scene = await afterWrites(ACCOUNTS, THREE_ACTIONS);
  const later = await scene.newRun();
  await later.agent.query("update account set plan = 'later' where id = 2");
  await expectBlocked(scene);
  await expectUndone(later);
  await expectUndone(scene);
  expect(await scene.state()).toEqual(scene.start);
});

test("an effect outside the database is listed once, as staying", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS}; create sequence ticket; ${MOVE_FUNCTION}`,
    "delete from note; select move('ticket', 50)",
  );
  const { irreversible, applied } = await scene.undo();
  expect(irreversible).toMatchObject([{ reasons: [expect.stringContaining("setval")] }]);
  expect(applied).toBe(true);
});

test("the log finds actions by table, key and time, and shows their rows", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS};
     create table line (sku text, n int, primary key (sku, n)) partition by list (n);
     create table line_rest partition of line default`,
    [...THREE_ACTIONS, `insert into line values ('a "b"', 2)`],
    "alter table note rename to memo",
  );
  const actions = await scene.actions();
  const found = async (filter) =>
    (await scene.database.findActions(filter)).map((id) => actions.findIndex((action) => action.id === id));
  expect(await found({ table: "public.account" })).toEqual([0, 1, 2]);
  expect(await found({ table: "account", key: "2" })).toEqual([0, 2]);
  expect(await found({ table: "account", key: "id=2", since: new Date(actions[1].at) })).toEqual([2]);
  expect(await found({ table: "account", key: "100" })).toEqual([]);
  for (const table of ["note", "memo"]) expect(await found({ table })).toEqual([1]);
  for (const key of ['a "b",2', 'n=2,sku=a "b"']) expect(await found({ table: "line", key })).toEqual([3]);

  expect(await scene.database.rowsOf(actions[0].id, 10)).toMatchObject([
    {
      table: "public.account",
      key: { id: "2" },
      from: { plan: "free", balance: "100" },
      to: { plan: "a", balance: "101" },
    },
  ]);
});

test("progress only grows, and reaches its total", async () => {
  const scene = await afterWrites(ACCOUNTS, THREE_ACTIONS);
  const shares: number[] = [];
  await expectUndone(scene, { onProgress: ({ done, total }) => shares.push(done / total) });
  expect(shares).toEqual(shares.toSorted((a, b) => a - b));
  expect(new Set(shares).size).toBeGreaterThan(4);
  expect(shares.at(-1)).toBe(1);
});

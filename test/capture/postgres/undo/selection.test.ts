import fc from "fast-check";
import { expect, test } from "vitest";
import { conflictId } from "../../../../capture/undo-plan.ts";
import { expectBlocked, expectUndone } from "./scene.ts";
import { openShop } from "./shop.ts";

const PRODUCTS = "select name, price from product where id <= 3 order by id";

test("a part is undone by table, column and condition, and the rest later", async () => {
  const shop = await openShop();
  await shop.agent.query("update product set price = 1, name = 'new' where id <= 3");
  await shop.agent.query("update account set balance = 0");
  const selection = {
    tables: ["product"],
    columns: ["PRICE"],
    where: "product.id <= 2 and price > 100 -- the old one",
  };
  expect(await shop.planUndo({ selection })).toMatchObject({ actions: 1, actionsLeft: 1, tables: [{ updated: 2 }] });
  await expectUndone(shop, { selection });
  expect(await shop.rows(PRODUCTS)).toEqual(["new,101", "new,102", "new,1"]);
  expect(await shop.statuses()).toEqual(["partly-undone", "committed"]);

  await shop.asOwner("update product set price = 5 where id = 1");
  await expectUndone(shop, { selection: { columns: ["name"] } });
  await expectUndone(shop, { selection: { columns: ["price"] } });
  expect(await shop.rows(PRODUCTS)).toEqual(["p1,5", "p2,102", "p3,103"]);
  expect(await shop.statuses()).toEqual(["undone", "committed"]);
  expect(await shop.undo({ selection })).toMatchObject({ applied: false, actions: 0 });
});

test.each([
  [{ tables: ["product"], columns: ["prize"] }, /no column prize/],
  [{ tables: ["product"], where: "prize > 1" }, /prize/],
  [{ tables: ["product"], where: "true); delete from account where (true" }, /multiple commands/],
])("the selection %j is refused", async (selection, message) => {
  const shop = await openShop();
  await shop.agent.query("update product set price = 1");
  const before = await shop.state();
  await expect(shop.undo({ selection })).rejects.toThrow(message);
  expect(await shop.state()).toEqual(before);
});

test("amounts in a column that is not selected tie no rows together", async () => {
  const shop = await openShop(`create table item (id int primary key, price int, stock int);
    insert into item select n, 100, 100 from generate_series(1, 3) n`);
  await shop.agent.query("update item set price = 1");
  await shop.agent.query("update item set stock = stock - 50");
  await shop.asOwner("update item set price = 2 where id = 2");
  await shop.undo({ selection: { tables: ["item"], columns: ["price"] }, onConflict: "skip" });
  expect(await shop.rows("select price, stock from item order by id")).toEqual(["100,50", "2,50", "100,50"]);
  expect(await shop.statuses()).toEqual(["partly-undone", "committed"]);
});

test("a window takes only the actions within it", async () => {
  const shop = await openShop();
  for (const id of [1, 2, 3])
    await shop.agent.query(`update product set name = 'x' where id = ${id}; select pg_sleep(0.01)`);
  const at = Date.parse((await shop.actions())[1].at);
  await expectUndone(shop, { since: new Date(at), until: new Date(at) });
  expect(await shop.statuses()).toEqual(["committed", "undone", "committed"]);
});

test("skip keeps a transfer whole, lists it again, and a later undo takes back the rest once", async () => {
  const shop = await openShop();
  const transfer = (amount, from, to) =>
    `update account set balance = balance - ${amount} where id = ${from}; update account set balance = balance + ${amount} where id = ${to}`;
  const balances = () => shop.rows("select balance from account order by id");
  await shop.agent.query(`${transfer(80, 1, 2)}; update product set name = 'x' where id = 1`);
  await shop.agent.query("update account set balance = balance + 5 where id = 4");
  await shop.asOwner(transfer(150, 2, 3));

  expect(await shop.undo({ onConflict: "skip" })).toMatchObject({ applied: true, conflictCount: 2, actionsLeft: 1 });
  expect(await balances()).toEqual(["20", "30", "250", "100"]);
  expect(await shop.statuses()).toEqual(["partly-undone", "undone"]);
  expect(await expectBlocked(shop)).toMatchObject([{ kind: "check-fails", key: { id: "2" } }]);

  await shop.asOwner(transfer(100, 3, 2));
  await expectUndone(shop);
  expect(await balances()).toEqual(["100", "50", "150", "100"]);
  await expectUndone(shop, { direction: "redo" });
  expect(await balances()).toEqual(["20", "130", "150", "105"]);
  expect(await shop.rows("select name from product where id = 1")).toEqual(["x"]);
});

test.each(["abort", "overwrite"] as const)("each conflict gets its own choice, beside %s", async (onConflict) => {
  const shop = await openShop();
  await shop.agent.query("update product set price = 1, name = 'x' where id <= 3; insert into product values (7)");
  await shop.asOwner("update product set price = price + 10 where id <= 3; update product set stock = 1 where id = 7");
  const ids = (await expectBlocked(shop)).map(conflictId);
  await shop.asOwner("update product set stock = stock - 1");

  const resolutions = new Map(
    (["keep", "restore", "subtract", "keep"] as const).map((choice, at) => [ids[at], choice]),
  );
  await expectUndone(shop, { resolutions, onConflict });
  expect(await shop.rows(PRODUCTS)).toEqual(["p1,11", "p2,102", "p3,113"]);
  expect(await shop.rows("select stock from product where id = 7")).toEqual(["0"]);
  expect(await shop.statuses()).toEqual(["undone"]);
});

const WRITES = [
  (t, n) => `update ${t} set a = a + ${n} where id <= ${n}`,
  (t, n) => `update ${t} set b = 'x${n}', a = a + 1 where id >= ${n}`,
  (t, n) => `update ${t} set id = id + 100 where id % 100 = ${n}`,
  (t, n) => `delete from ${t} where id = ${n}`,
  (t, n, turn) => `insert into ${t} values (${10 + turn}, ${n}, 'new')`,
  (t, n) => `update ${t} set b = b || '!' where id = ${n}; update ${t} set b = b || '?' where id = ${n}`,
];
const TABLES = ["keyed", "keyless"];
const selection = fc.record(
  {
    tables: fc.constantFrom(...TABLES).map((name) => [name]),
    columns: fc.subarray(["a", "b"], { minLength: 1 }),
    where: fc.constantFrom("id % 2 = 0", "id > 100", "b = 'old'"),
  },
  { requiredKeys: ["tables"] },
);

test("any parts, and then the rest, give back the start, and a redo the end", async () => {
  const shop = await openShop(
    `create table keyed (id int primary key, a int, b text); create table keyless (like keyed)`,
  );
  const writes = fc.array(
    fc.tuple(fc.nat(WRITES.length - 1), fc.constantFrom(...TABLES), fc.integer({ min: 1, max: 4 })),
    { minLength: 2, maxLength: 7 },
  );
  const property = fc.asyncProperty(
    writes,
    fc.array(selection, { minLength: 1, maxLength: 3 }),
    async (work, selections) => {
      await shop.asOwner(`truncate keyed, keyless; insert into keyed select n, 0, 'old' from generate_series(1, 4) n;
      insert into keyless select * from keyed union all select * from keyed where id < 3`);
      const [start, run] = [await shop.state(), await shop.newRun()];
      for (const [turn, [kind, table, n]] of work.entries()) await run.agent.query(WRITES[kind](table, n, turn));
      const end = await shop.state();
      for (const selection of [...selections, undefined]) expect((await run.undo({ selection })).conflicts).toEqual([]);
      expect(await shop.state()).toEqual(start);
      expect((await run.actions()).filter(({ status }) => status !== "undone")).toEqual([]);
      expect((await run.undo({ direction: "redo" })).conflicts).toEqual([]);
      expect(await shop.state()).toEqual(end);
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? 6),
    endOnFailure: true,
  });
});

import { expect, test, vi } from "vitest";
import { FEWEST_UNTOUCHED_ROWS as MANY } from "../../../../capture/postgres/undo/untouched.ts";
import { afterWrites, expectBlocked, expectUndone, kinds, triggersOn } from "./scene.ts";

const STOCK = `
  create table item (id int primary key, amount int) with (autovacuum_enabled = off);
  create table part (item_id int references item on delete cascade);
  insert into item select n, 100 from generate_series(1, ${MANY}) n;
  insert into part values (1), (1), (2)`;

const WRITES = [
  "update item set amount = amount + 1 where id > 1",
  "delete from item where id = 1",
  "insert into item values (0, 0)",
];
const FILL = `insert into item select -n, 0 from generate_series(1, ${MANY}) n`;

test.each([
  ["", ""],
  [" with a trigger to silence", triggersOn("item")],
])("untouched rows%s go back without a plan for each, and as the dry run said", async (_, trigger) => {
  const scene = await afterWrites(`${STOCK}; ${trigger}`, WRITES);
  const [written, { tables }] = [await scene.state(), await scene.planUndo()];
  await scene.direct.query("drop function belay.plan_keyed");

  const result = await scene.undo({ exact: true });
  expect(result).toMatchObject({ applied: true, tables });
  expect(result.sample).toContainEqual(expect.objectContaining({ table: "public.part", from: null }));
  expect(await scene.state()).toEqual(scene.start);
  await expectUndone(scene, { direction: "redo", exact: true });
  expect(await scene.state()).toEqual(written);
});

test("one later change among many untouched rows is merged", async () => {
  const scene = await afterWrites(STOCK, WRITES, "update item set amount = amount + 7 where id = 5");
  await expectUndone(scene);
  expect(await scene.direct.query("select * from item where amount <> 100")).toEqual([{ id: 5, amount: 107 }]);
});

test.each([
  ["key-taken", "insert into item values (1, 5)"],
  ["child-gained", "insert into part values (0)"],
])("%s is found although every row is where the run left it", async (kind, others) => {
  const scene = await afterWrites(`${STOCK}; ${triggersOn("item")}`, WRITES, others);
  expect(kinds(await expectBlocked(scene))).toContain(kind);
});

test("a stranger's row in the place of one of the run's is not taken for it", async () => {
  const { direct, ...scene } = await afterWrites(STOCK, FILL);
  const place = await direct.query(`delete from item where id = -${MANY} returning ctid`);
  await direct.query("vacuum (index_cleanup on) item");
  // Whichever page it starts on, one of these lands there.
  await direct.query(`insert into item select ${MANY} + n, 9 from generate_series(1, 300) n`);
  expect(await direct.query(`select ctid from item where amount = 9`)).toContainEqual(place[0]);

  await expectUndone(scene);
  expect(await direct.query("select amount, count(*)::int from item group by 1 order by 1")).toEqual([
    { amount: 9, count: 300 },
    { amount: 100, count: MANY },
  ]);
});

test.each([
  ["in a captured table", ""],
  ["in a table without capture", "alter table part disable trigger belay_capture;"],
])("on plain tables too, an undo does not cascade into a stranger's row %s", async (_, first) => {
  const scene = await afterWrites(STOCK, FILL, `${first} insert into part values (-1)`);
  vi.spyOn(scene.database, "arm").mockResolvedValue();
  expect(kinds(await expectBlocked(scene))).toEqual(["child-gained"]);
});

test("the images that a plain undo saves by itself give a redo, which merges later work", async () => {
  const writes = [
    "update item set amount = amount + 1 where id > 1",
    "update item set amount = amount + 0 where id = 1",
  ];
  const scene = await afterWrites(STOCK, writes);
  expect(await scene.undo()).toMatchObject({ applied: true, tables: [{ updated: MANY - 1 }] });
  expect(await scene.state()).toEqual(scene.start);

  await scene.direct.query("update item set amount = amount + 7 where id = 5");
  await expectUndone(scene, { direction: "redo" });
  expect(await scene.direct.query("select * from item where amount <> 101 order by id")).toEqual([
    { id: 1, amount: 100 },
    { id: 5, amount: 108 },
  ]);
});

test.each([
  ["vetoes the cascade", "before", "return null"],
  ["does something that lasts", "after", "perform nextval('public.fired'); return null"],
])("an undo of plain rows keeps away from a stranger's row whose trigger %s", async (_, timing, body) => {
  const scene = await afterWrites(
    `${STOCK}; create sequence fired;
     create function meddle() returns trigger language plpgsql as $$ begin ${body}; end $$;
     create trigger meddle ${timing} delete on part for each row execute function meddle()`,
    FILL,
    "insert into part values (-1)",
  );
  expect(kinds(await expectBlocked(scene))).toEqual(["child-gained"]);
  expect(await scene.direct.query("select is_called from fired")).toEqual([{ is_called: false }]);
  // Such a row could also arrive just after the undo has looked for one.
  expect(await scene.direct.query("select belay.cascades_into_code(array['item'::regclass])")).toEqual([
    { cascades_into_code: true },
  ]);
});

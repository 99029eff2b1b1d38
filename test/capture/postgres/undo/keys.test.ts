import { expect, test } from "vitest";
import { ACCOUNTS, expectBlocked, expectUndone, kinds, rows, sharingAfterWrites } from "./scene.ts";

const afterWrites = sharingAfterWrites();

const PEOPLE =
  "create table t (id int primary key, name text, n int); insert into t values (1, 'ann', 0), (2, 'bo', 0)";
const VISITS = `
  create table page (id int primary key); insert into page values (1), (2);
  create table visit (page int references page, who text);
  insert into visit values (1, 'ann'), (1, 'ann'), (1, 'ann'), (2, 'bo')`;

test("a row that the agent gave another key goes back to its own, with its children and later edits", async () => {
  const scene = await afterWrites(
    ACCOUNTS,
    [
      "update account set id = 10, balance = balance + 5 where id = 1",
      "update account set id = id + 10, plan = 'a' where id = 10",
    ],
    "update account set email = 'moved@shop', balance = balance + 7 where id = 20; update note set body = 'edited'",
  );
  await expectUndone(scene);
  expect(await rows(scene, "account")).toEqual(["1,moved@shop,free,107", "2,2@shop,free,100", "3,3@shop,free,100"]);
  expect(await rows(scene, "note")).toEqual(["1,1,edited"]);
  await expectUndone(scene, { direction: "redo" });
  expect(await rows(scene, "account")).toContain("20,moved@shop,a,112");
});

test("a delete and an insert are not taken for a change of key", async () => {
  const scene = await afterWrites(
    PEOPLE,
    "delete from t where id = 1; insert into t values (10, 'ann', 0)",
    "update t set n = 1",
  );
  expect(kinds(await expectBlocked(scene))).toEqual(["row-edited"]);
});

test.for([
  ["its old key is taken", "insert into t values (1, 'cy', 0)", "key-taken"],
  ["the same cell was set again", "update t set name = 'person' where id = 10", "cell-rewritten"],
  ["it was deleted", "delete from t where id = 10", "row-gone"],
  ["it gained a child", "create table child (t int references t); insert into child values (10)", "child-gained"],
])("when %s, skip neither loses nor doubles a row that has another key", async ([, others, kind]) => {
  const scene = await afterWrites(PEOPLE, "update t set id = 10, name = 'agent' where id = 1", others);
  const before = await scene.state();
  expect(kinds(await expectBlocked(scene))).toEqual([kind]);
  await scene.undo({ onConflict: "skip" });
  expect(await scene.state()).toEqual(before);
});

test("keys that were shifted along are skipped together", async () => {
  const scene = await afterWrites(
    `${PEOPLE}; insert into t values (7, 'cy', 0)`,
    ["update t set id = 3 where id = 2", "update t set id = 2 where id = 1", "update t set id = 8 where id = 7"],
    "update t set name = 'person' where id = 2",
  );
  await scene.undo({ onConflict: "skip" });
  expect(await rows(scene, "t")).toEqual(["2,person,0", "3,bo,0", "7,cy,0"]);
});

test("without a key, as many copies come and go as the agent wrote, wherever they lie now", async () => {
  const scene = await afterWrites(
    VISITS,
    ["delete from visit where ctid = (select min(ctid) from visit)", "insert into visit values (2, 'bo'), (2, 'bo')"],
    "insert into visit values (2, 'bo'), (1, 'ann'); alter table visit alter page type bigint",
  );
  await expectUndone(scene);
  expect(await rows(scene, "visit")).toEqual(["1,ann", "1,ann", "1,ann", "1,ann", "2,bo", "2,bo"]);
});

test.for([
  ["was edited again", "update visit set who = 'person' where who = 'agent'", "row-gone"],
  ["has lost its old parent", "delete from page where id = 2", "parent-gone"],
])("a keyless row that %s is a conflict, and skip leaves exactly one of it", async ([, others, kind]) => {
  const scene = await afterWrites(VISITS, "update visit set page = 1, who = 'agent' where who = 'bo'", others);
  const before = await scene.state();
  expect(await expectBlocked(scene)).toContainEqual(expect.objectContaining({ kind, key: null }));
  await scene.undo({ onConflict: "skip" });
  expect(await scene.state()).toEqual(before);
});

test("a key that was added since is used, unless the images repeat it", async () => {
  const scene = await afterWrites(
    VISITS,
    "delete from visit where who = 'ann'",
    "alter table visit add primary key (who)",
  );
  expect(kinds(await expectBlocked(scene))).toEqual(Array(3).fill("unique-taken"));
});

test("a sequence that was set back is moved past its table's keys, but not past a marker", async () => {
  const scene = await afterWrites(
    `create table tag (id serial primary key); insert into tag select from generate_series(1, 9); insert into tag values (2147483647);
     create table down (id int generated always as identity (increment -1), zone int) partition by list (zone);
     create table down0 partition of down default; insert into down (zone) select 0 from generate_series(1, 4)`,
    "delete from tag where id > 5 and id <> 9; select setval('tag_id_seq', 5); delete from down where id < -1; select setval('down_id_seq', -1)",
  );
  await expectUndone(scene);
  expect(
    await scene.direct.query("select nextval('tag_id_seq')::int as up, nextval('down_id_seq')::int as down"),
  ).toEqual([{ up: 10, down: -5 }]);
});

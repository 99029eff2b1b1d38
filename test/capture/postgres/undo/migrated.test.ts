import { expect, test } from "vitest";
import { afterWrites, expectBlocked, expectUndone, kinds, rows } from "./scene.ts";

const MEMBERS = `
  create type tier as enum ('basic', 'pro', 'a "b", c');
  create table member (id int primary key, tier tier, had tier[], balance int);
  insert into member values (1, 'pro', '[0:2]={basic,NULL,"a \\"b\\", c"}', 100), (2, 'basic', '{pro}', 100)`;
const rename = (...pairs) => pairs.map(([was, is]) => `alter type tier rename value '${was}' to '${is}'`).join(";");

test("rows come back under the labels that their enum has now, even swapped ones", async () => {
  const scene = await afterWrites(
    MEMBERS,
    ["delete from member where id = 1", "update member set tier = 'pro', had = '{}' where id = 2"],
    rename(["pro", "x"], ["basic", "pro"], ["x", "basic"], ['a "b", c', "NULL"]),
  );
  await expectUndone(scene);
  expect(await scene.direct.query("select tier, had::text from member order by id")).toEqual([
    { tier: "basic", had: '[0:2]={pro,NULL,"NULL"}' },
    { tier: "pro", had: "{basic}" },
  ]);
});

test("a compiled proof does not record the labels that an enum used to have", async () => {
  const scene = await afterWrites(MEMBERS, Array(8).fill("update member set tier = tier where id = 2"));
  await expect.poll(() => scene.direct.query("select from belay.compiled_proof")).toHaveLength(1);
  await scene.agent.query("update member set tier = tier where id = 2");
  await scene.asOwner(rename(["pro", "x"], ["basic", "pro"], ["x", "basic"]));
  const before = await scene.state();
  await scene.agent.query("update member set tier = 'basic' where id = 2");
  await expectUndone(scene);
  expect(await scene.state()).toEqual(before);
});

test.each([
  ["a deleted row", "delete from member where id = 1"],
  ["a cell that was set to zero", "update member set balance = 0 where id = 1"],
  ["an amount that was added", "update member set balance = balance + 1 where id = 1"],
  [
    "a row deleted beside one that shows the conversion",
    "delete from member where id = 1; update member set had = null where id = 2",
  ],
])("%s does not come back in dollars once the column is in cents", async (_, sql) => {
  const scene = await afterWrites(MEMBERS, sql, "alter table member alter balance type bigint using balance * 100");
  expect(kinds(await expectBlocked(scene))).toEqual([expect.stringMatching(/column-converted|cell-rewritten/)]);
});

const DELETE = "delete from member where id = 1";
test.each([
  ["kept its type", DELETE, "alter balance type int using balance * 100"],
  [
    "kept its type, under an amount",
    "update member set balance = balance + 3",
    "alter balance type int using balance * 100",
  ],
  [
    "spared the one value that the run left",
    `${DELETE}; update member set balance = 1`,
    "alter balance type bigint using balance * balance",
  ],
  ["moved the keys", "insert into member values (3)", "alter id type bigint using id + 1000"],
])("a conversion that %s is a conflict", async (_, sql, change) => {
  const scene = await afterWrites(MEMBERS, sql, `alter table member ${change}`);
  expect(kinds(await expectBlocked(scene))).toContainEqual(expect.stringMatching(/column-converted|cell-rewritten/));
});

test.each([true, false])("a conversion that an undo takes back is none (by itself: %s)", async (isAlone) => {
  const scene = await afterWrites(MEMBERS, [DELETE, "alter table member alter balance type int using balance * 100"]);
  if (isAlone) await expectUndone(scene, { id: (await scene.actions())[1].id });
  await expectUndone(scene);
  expect(await scene.direct.query("select balance from member")).toEqual([{ balance: 100 }, { balance: 100 }]);
});

test("values are not poured into a composite's other attributes", async () => {
  const scene = await afterWrites(
    "create type pair as (a int, b int); create table t (v pair); insert into t values (row(3, 4))",
    "delete from t",
    "alter type pair drop attribute a, add attribute z int",
  );
  expect(kinds(await expectBlocked(scene))).toEqual(["table-lost"]);
});

test("a change of type that rewrote nothing is no conflict, and overwrite brings back a converted row", async () => {
  const scene = await afterWrites(
    "create table t (id int primary key, name varchar(5), n int); insert into t values (1, 'a', 1), (2, 'b', 2)",
    ["delete from t where id = 1", "delete from t where id = 2"],
    "alter table t alter name type text",
  );
  await expectUndone(scene, { id: (await scene.actions())[0].id });
  await scene.asOwner("alter table t alter n type bigint");
  expect(kinds(await expectBlocked(scene))).toEqual(["column-converted"]);
  await expectUndone(scene, { onConflict: "overwrite" });
  expect(await rows(scene, "t")).toEqual(["1,a,1", "2,b,2"]);
});

test.each([
  "update page set body = null, parts = null",
  "delete from page",
  "truncate page",
  "alter table page drop body, drop parts",
])("xml keeps its declaration through %s, in a column that a connected agent has not seen yet", async (sql) => {
  const scene = await afterWrites("create table page (id int primary key)", []);
  await scene.agent.query("insert into page values (1)");
  const written = `'<?xml version="1.0" encoding="UTF-8"?><p/>'::xml`;
  await scene.asOwner(`create domain markup as xml; alter table page add body markup, add parts xml[];
    update page set body = ${written}, parts = array[${written}]`);
  const stored = () => scene.direct.query("select body::text, parts[1]::text from page");
  const before = await stored();
  await scene.agent.query(sql);
  await expectUndone(scene, { id: (await scene.actions()).at(-1).id });
  expect(await stored()).toEqual(before);
});

import { expect, test } from "vitest";
import { conflictId } from "../../../../capture/undo-plan.ts";
import { ACCOUNTS, expectBlocked, expectUndone, kinds, rows, sharingAfterWrites } from "./scene.ts";

const afterWrites = sharingAfterWrites();

const ADD_SEVEN = "update account set balance = balance + 7";
const balances = async (scene) =>
  (await rows(scene, "(select id, balance from account)")).map((row) => row.split(",")[1]);

test("every additive type is undone by the opposite amount", async () => {
  const columns = [
    ["smallint", "5", "3", "4"],
    ["bigint", "9007199254740993", "9007199254740993", "1"],
    ["numeric", "0.1", "0.00000000000000000000001", "2.55"],
    ["numeric(6, 2)", "-1.25", "3.333", "0.01"],
    ["real", "1.5", "0.25", "8"],
    ["float8", "1e10", "0.5", "3"],
    ["money", "10", "2.5::money", "1::money"],
    ["interval", "'1 day'", "'1 month 2 hours'", "'3 days'"],
    ["inet", "'10.0.0.250'", "10", "1"],
    ["pg_lsn", "'0/10'", "16", "1"],
    ["credit", "5", "3", "4"],
  ];
  const each = (text) => columns.map((column, index) => text(`c${index}`, ...column)).join(", ");
  const others = `set ${each((name, _type, _start, _agent, other) => `${name} = ${name} + ${other}`)}`;
  const scene = await afterWrites(
    `create domain credit as int check (value >= 0);
     create table live (id int primary key, ${each((name, type, start) => `${name} ${type} default ${start}`)});
     insert into live values (1);
     create table alone as table live`,
    `update live set ${each((name, _type, _start, agent) => `${name} = ${name} + ${agent}`)}`,
    `update live ${others}; update alone ${others}`,
  );
  await expectUndone(scene);
  expect(await rows(scene, "live")).toEqual(await rows(scene, "alone"));
});

test("deltas in UPDATE, upsert, MERGE and a prepared statement survive later ones", async () => {
  const scene = await afterWrites(ACCOUNTS, [
    "update account set balance = balance - length(email) * 2",
    "update account a set balance = n.id + a.balance, plan = 'x' from note n where n.account_id = a.id",
    "insert into account values (2, 'a', 'b', 20), (8, 'c', 'd', 1) on conflict (id) do update set balance = account.balance + excluded.balance",
    "merge into account a using (values (3, 9)) s (id, n) on a.id = s.id when matched then update set balance = a.balance - s.n",
  ]);
  await scene.direct.query(`${ADD_SEVEN} where id < 8`);
  await scene.agent.query("update account set balance = balance + $1 where id = $2", [11, 1]);
  await scene.direct.query(`${ADD_SEVEN} where id < 8`);
  await expectUndone(scene);
  expect(await balances(scene)).toEqual(["114", "114", "114"]);
});

test("an assignment is never taken for a delta", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS}; insert into account select n, n, 'free', 100 from generate_series(4, 7) n`,
    [
      "update account set balance = 105 where id = 1",
      "update account set balance = balance * 2 where id = 2",
      "update account set balance = balance + balance where id = 3",
      "update account set balance = 300 - balance where id = 4",
      "insert into account values (5, 'a', 'b', 20) on conflict (id) do update set balance = excluded.balance + 1",
      "update account set balance = balance + 1 where id = 6; delete from account where id = 6; insert into account values (6, 6, 'free', 1)",
      "update account set balance = (select balance from account where id = 1) + 1 where id = 7",
    ],
    ADD_SEVEN,
  );
  expect(kinds(await expectBlocked(scene))).toEqual(Array(7).fill("cell-rewritten"));
});

test("in one transaction, each row is judged by the statements that touched it and were not rolled back", async () => {
  const scene = await afterWrites(
    ACCOUNTS,
    [
      "begin",
      "update account set balance = balance + 1",
      "savepoint attempt",
      "update account set balance = 0 where id = 1",
      "update account set balance = balance + 50 where id = 3",
      "rollback to attempt",
      "update account set balance = 40 where id = 2",
      "savepoint kept",
      "update account set balance = balance + 2",
      "release kept",
      "commit",
    ],
    ADD_SEVEN,
  );
  expect(await expectBlocked(scene)).toMatchObject([{ kind: "cell-rewritten", key: { id: "2" } }]);
  const [conflict] = (await scene.planUndo()).conflicts;
  await expectUndone(scene, { resolutions: new Map([[conflictId(conflict), "keep"]]) });
  expect(await balances(scene)).toEqual(["107", "49", "107"]);
});

test.for([
  ["jsonb", `'{"a": 1, "b": 2}'`, "- 'a'", `'{"c": 3}'`, "cell-rewritten"],
  ["int", "1", "+ null", "5", "cell-rewritten"],
  ["int", "1", "+ 1", "null", "cell-rewritten"],
  ["numeric", "1", "+ 'NaN'", "5", "cell-rewritten"],
  ["float8", "1", "+ 'Infinity'", "5", "cell-rewritten"],
  ["smallint", "32000", "- 30000", "30000", "check-fails"],
])("%s %s %s, then set to %s, has no opposite amount", async ([type, start, change, later, kind]) => {
  const scene = await afterWrites(
    `create table t (id int primary key, v ${type}); insert into t values (1, ${start})`,
    `update t set v = v ${change}`,
    `update t set v = ${later}`,
  );
  expect(kinds(await expectBlocked(scene))).toEqual([kind]);
  await expectUndone(scene, { onConflict: "overwrite" });
  expect(await scene.state()).toEqual(scene.start);
});

test("a redo adds the amount again, but does not take a replaced row for an amount", async () => {
  const scene = await afterWrites(ACCOUNTS, "update account set balance = balance + 10 where id = 3");
  await expectUndone(scene);
  await scene.direct.query(ADD_SEVEN);
  await expectUndone(scene, { direction: "redo" });
  expect(await balances(scene)).toEqual(["107", "107", "117"]);

  const agent = await scene.connect();
  await agent.query("delete from account where id = 2");
  await agent.query("insert into account values (2, '2@shop', 'free', 1)");
  await expectUndone(scene);
  await scene.direct.query(`${ADD_SEVEN} where id = 2`);
  expect(kinds(await expectBlocked(scene, { direction: "redo" }))).toEqual(["cell-rewritten"]);
});

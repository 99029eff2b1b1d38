import { afterAll, expect, test } from "vitest";
import { postgres } from "../../../../gateway/manifests/kinds/postgres.ts";
import { scratchFile } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";
import { failures, openKind } from "./support.ts";

const shop = await startGateway(
  `create table customers (id int primary key, name text);
   create table orders (id int primary key, customer int references customers on delete cascade, seen timestamptz);
   create table notes (id int primary key, body text);
   create sequence tickets;
   insert into customers select i, 'c' || i from generate_series(1, 9) i;
   insert into orders select i, i, null from generate_series(1, 9) i;
   insert into notes values (1, 'kept')`,
  {},
  { roles: "separate" },
);
const statements = await openKind(postgres, shop);
afterAll(async () => {
  await statements[Symbol.asyncDispose]();
  await shop[Symbol.asyncDispose]();
});

test("a delete is rehearsed with its cascade and changes nothing, then commits, and is undone", async () => {
  const before = await shop.state();
  const prepared = await statements.prepare({ sql: "delete from customers where id < 3" });
  expect(failures(prepared)).toEqual([]);
  expect(prepared.evidence.proof?.drilled).toBe(true);
  expect(prepared.scopes.map((scope) => String(scope.at(-1))).toSorted()).toEqual(["customers", "orders"]);
  expect(await statements.kind.liveState(prepared)).toBe(prepared.before);
  expect(await shop.state()).toEqual(before);
  expect(await shop.actions()).toEqual([]);

  await statements.execute(prepared);
  expect(await statements.outcome(prepared)).toBe("applied");
  expect((await shop.state()).orders).toHaveLength(7);
  expect(await statements.undo(prepared)).toMatchObject({ applied: true });
  expect(await shop.state()).toEqual(before);
});

test("generated values are not bound, and the statement runs as the backend role", async () => {
  const prepared = await statements.prepare({
    sql: "update notes set body = current_user || ' ' || clock_timestamp() where id = 1",
  });
  await statements.execute(prepared);
  expect((await shop.state()).notes?.[0]).toContain(shop.backend.name);
});

test.each([
  ["a row that it replaces was edited", "update orders set seen = now() where id = 5"],
  ["its cascade has grown", "insert into orders values (50, 5, null)"],
])("it does not commit once %s", async (_, meddling) => {
  const prepared = await statements.prepare({ sql: "delete from customers where id = 5" });
  await shop.direct.query(meddling);
  const before = await shop.state();
  expect(await statements.kind.liveState(prepared)).not.toBe(prepared.before);
  await expect(statements.execute(prepared)).rejects.toThrow("no longer the one that was approved");
  expect(await statements.outcome(prepared)).toBe("not-applied");
  expect(await shop.state()).toEqual(before);
});

test("a commit that is interrupted after its action was named is known not to have happened", async () => {
  const before = await shop.state();
  const prepared = await statements.prepare({ sql: "delete from orders where id = 8" });
  const interrupt = () => {
    throw new Error("interrupted");
  };
  await expect(statements.execute(prepared, interrupt)).rejects.toThrow("interrupted");
  expect(prepared.action).toMatch(/^tx_/);
  expect(await statements.outcome(prepared)).toBe("not-applied");
  expect(await shop.state()).toEqual(before);
});

test.each([
  ["select setval('tickets', 500)", "was not rehearsed"],
  ["drop database postgres", "drop-database"],
  ["vacuum orders", "was not rehearsed"],
  ["commit", "was not rehearsed"],
  ["select * from orders", "changes no lasting data"],
  ["delete from belay.image", "was not rehearsed"],
  ["delete from notes; delete from orders", "one statement"],
  ["delete from orders where id = -1", "changes nothing"],
  ["delete frm orders", "syntax error"],
  ["update orders set id = 1 / 0", "division by zero"],
  ["copy notes from stdin", "has no input"],
])("%s is refused", async (sql, why) => {
  const before = await shop.state();
  await expect(statements.prepare({ sql })).rejects.toThrow(why);
  expect(await shop.state()).toEqual(before);
  expect(await shop.direct.query("select last_value from tickets")).toEqual([{ last_value: "1" }]);
});

test("a table that policy keeps from being read is not read in a rehearsal", async () => {
  const rules = [{ id: "private", match: { op: "select", table: "customers" }, verdict: "block" }];
  const policyFile = scratchFile("policy.json", JSON.stringify({ rules }));
  await using guarded = await openKind(postgres, shop, { ...shop.settings, policyFile });
  const sql = "update notes set id = (select name::int from customers limit 1)";
  await expect(guarded.prepare({ sql })).rejects.toThrow("rule private");
});

test("a dropped table comes back with its rows", async () => {
  await using owned = await startGateway("create table old (id int primary key); insert into old values (1), (2)");
  await using kind = await openKind(postgres, owned);
  const before = await owned.state();
  const prepared = await kind.prepare({ sql: "drop table old" });
  expect(failures(prepared)).toEqual([]);
  expect(await owned.state()).toEqual(before);
  await kind.execute(prepared);
  expect(await owned.state()).toEqual({});
  await kind.undo(prepared);
  expect(await owned.state()).toEqual(before);
});

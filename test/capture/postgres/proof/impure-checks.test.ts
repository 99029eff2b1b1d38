import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "./round-trip.ts";

const TENANT = `
  create function setting_of(int) returns text language plpgsql immutable as $$ begin return current_setting('app.tenant'); end $$;
  create function is_mine(tenant text) returns boolean language sql as $$ select tenant = public.setting_of(length(tenant)) $$;
  create domain mine as text check (is_mine(value));
  create domain yours as text check (is_mine(value)); create table theirs (tenant yours);
  create table direct (id int, tenant text check (tenant = current_setting('app.tenant')));
  create table nested (id int, tenant text check (is_mine(tenant)));
  create table typed (id int, tenant mine[]);
  create table made (id int, tenant text generated always as (id || setting_of(id)) stored);
  create table indexed (id int); create index on indexed ((id || setting_of(id)));
  create table lenient (id int check (id > 0 or current_setting('app.lenient', true) = 'on'));
  set app.tenant = 'a';
  insert into direct values (1, 'a'); insert into nested values (1, 'a'); insert into typed values (1, '{a}');
  insert into theirs values ('a'); insert into made values (1); insert into indexed values (1); insert into lenient select generate_series(1, 30)`;

test("what reads a setting of the agent's session would fail in the undo, and is not proved", async () => {
  await using shop = await startGateway(TENANT, GUARANTEE);
  await shop.agent.query("set app.tenant = 'a'");
  const losses = ["direct", "nested", "typed", "made", "indexed"].map((table) => `delete from ${table} where id = 1`);
  const changes = [
    "drop table direct",
    "alter table nested drop constraint nested_tenant_check",
    "alter domain yours drop constraint yours_check",
  ];
  for (const sql of [...losses, ...changes])
    await expect(shop.agent.query(sql), sql).rejects.toThrow(/held for approval.* reads the setting app.tenant/s);

  // Taking these back evaluates no check.
  await expectProvedAndUndone(
    shop,
    "set app.tenant = 'a'",
    "insert into direct values (2, 'a')",
    "alter table nested add note text",
    "alter table nested rename note to remark",
  );
});

test("a setting that the undo shares with the agent is no obstacle, however often the table was written", async () => {
  await using shop = await startGateway(TENANT, GUARANTEE);
  for (let id = 1; id < 20; id++) await shop.agent.query("delete from lenient where id = $1", [id]);
  await shop.agent.query("set app.lenient = 'on'");
  expect(await unmetBy(shop, "delete from lenient where id = 20")).toEqual(["invertible"]);
});

const ORDERS = (volatility) => `
  create table line (id int primary key, basket int); create table basket (id int primary key);
  create function has_basket(int) returns boolean language sql ${volatility} as 'select exists (select from basket where id = $1)';
  alter table line add check (has_basket(basket));
  insert into basket values (1), (2); insert into line values (1, 1), (2, 2)`;

test.each(["stable", "volatile"])("a %s check that reads another table is undone action by action", async (kind) => {
  await using shop = await startGateway(ORDERS(kind), GUARANTEE);
  const before = await shop.state();
  await shop.agent.query("delete from line where id = 1");
  await shop.agent.query("delete from basket where id = 1");
  const plan = await shop.planUndo();
  expect(plan.conflicts).toEqual([]);
  expect(plan.notes.join()).toContain("could not try the writes to public.line");
  expect(await shop.undo()).toMatchObject({ applied: true });
  expect(await shop.state()).toEqual(before);

  const { agent } = await shop.newRun();
  await expect(agent.query("delete from line where id = 2; delete from basket where id = 2")).rejects.toThrow(
    /held for approval.*line_basket_check/s,
  );
});

test("a volatile check sees the rows that went before, so only their true order proves it", async () => {
  await using shop = await startGateway(
    `create table part (id int primary key, parent int);
     create function has_part(int) returns boolean language sql as 'select exists (select from part where id = $1)';
     alter table part add check (parent is null or has_part(parent));
     insert into part values (3, null); insert into part values (2, 3); insert into part values (1, 2)`,
    GUARANTEE,
  );
  await expect(shop.agent.query("delete from part where id < 3")).rejects.toThrow(/reads other rows/);
  await expectProvedAndUndone(shop, "delete from part where id = 1", "delete from part where id = 2");
});

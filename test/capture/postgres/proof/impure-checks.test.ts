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

test("a generated column or a unique index that reads a table is not proved, unlike one that only shares its name", async () => {
  await using shop = await startGateway(
    `create table rate (value int); insert into rate values (10);
     create function scaled(int) returns int language sql immutable as 'select $1 * value from public.rate';
     create function total(rate int[]) returns int language sql immutable as 'select sum(n) from unnest(rate) n';
     create table priced (id int primary key, net int, gross int generated always as (scaled(net)) stored);
     create table coded (id int); create unique index on coded (scaled(id));
     create table summed (id int primary key, parts int[], sum int generated always as (total(parts)) stored);
     insert into priced values (1, 1); insert into coded values (1); insert into summed values (1, '{1}')`,
    GUARANTEE,
  );
  for (const sql of ["update priced set net = 2 where id = 1", "delete from coded where id = 1"])
    await expect(shop.agent.query(sql), sql).rejects.toThrow(/held for approval.* reads the table public.rate/s);
  await expectProvedAndUndone(shop, "update summed set parts = '{2}' where id = 1", "insert into priced values (2, 2)");
});

test("under a trigger too, a generated value that its function no longer gives is not proved", async () => {
  const label = (body) =>
    `create or replace function label(n int) returns int language sql immutable as 'select ${body}'`;
  await using shop = await startGateway(
    `${label("n")};
     create table tag (id int primary key, n int, note text, label int generated always as (label(n)) stored, updated_at timestamptz default now());
     create function touch() returns trigger language plpgsql as $$ begin new.updated_at = clock_timestamp(); return new; end $$;
     create trigger touch before update on tag for each row execute function touch();
     insert into tag (id, n) values (1, 1), (2, 2)`,
    GUARANTEE,
  );
  for (let round = 0; round < 20; round++) await shop.agent.query("update tag set n = n + 1 where id = 2");
  await shop.direct.query(label("-n"));
  for (const change of ["n = n + 1", "note = 'x'", "n = n"])
    expect(await unmetBy(shop, `update tag set ${change} where id = 2`), change).toEqual(["invertible"]);
});

import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { application } from "../undo/scene.ts";
import { STRICT } from "./cases.ts";

const SHOP = `
  create domain price as int check (value > 0);
  create table orders (id serial primary key, total int);
  create table sale (id int, n int) partition by list (id);
  create table sale_1 partition of sale for values in (1);
  create index on sale_1 (n);
  insert into orders (total) values (5); insert into sale values (1, 1)`;

const MIGRATION = `
  create type size as enum ('s', 'm');
  create table team (id serial primary key, size size default 's', lead int);
  create table member (id int primary key, team int references team, bought int references orders);
  alter table team add foreign key (lead) references member;
  create unique index on orders (total);
  create function noop() returns trigger language plpgsql as 'begin return null; end';
  create trigger noop after update on orders for each row execute function noop();
  create view sizes as select size from team`;

const stepsOf = async (shop) => (await shop.direct.query("select from belay.schema_change")).length;

async function expectRoundTrip(shop, before) {
  const after = await wholeDatabase(shop.direct);
  for (const [direction, wanted] of [
    ["undo", before],
    ["redo", after],
  ] as const) {
    expect((await shop.undo({ direction, exact: true })).conflicts).toEqual([]);
    expect(await wholeDatabase(shop.direct)).toEqual(wanted);
  }
}

test("statements that only add are one step, which a reader of the tables does not hold up", async () => {
  await using shop = await startGateway(SHOP, STRICT);
  const before = await wholeDatabase(shop.direct);
  const reporter = await application(shop);
  await reporter.query("begin; select from orders");
  await shop.agent.query(MIGRATION);
  await reporter.query("commit");
  expect(await stepsOf(shop)).toBe(1);
  expect(await shop.actions()).toMatchObject([{ band: "automatic" }]);
  await expectRoundTrip(shop, before);
});

test("whatever only looks like an addition, or comes between two, is taken back as well", async () => {
  await using shop = await startGateway(SHOP, STRICT);
  const before = await wholeDatabase(shop.direct);
  for (const sql of [
    "begin",
    MIGRATION,
    "alter table team add column name text default 'x'",
    "insert into team (name) values ('a')",
    "alter table orders add column at timestamptz not null default now()",
    "alter table orders add column tip price default 1",
    "alter table orders add column token uuid default gen_random_uuid()",
    "create index on sale (n)",
    "alter table sale add column note text",
    "savepoint s",
    "create table gone (id int); alter table orders add column gone int",
    "rollback to s",
    "create table kept (id int)",
    "create temp table scratch (id int); reindex table orders; cluster team using team_pkey",
    "commit",
  ])
    await shop.agent.query(sql);
  expect(await shop.actions()).toMatchObject([{ band: "automatic" }]);
  await expectRoundTrip(shop, before);
});

test("an index is built once", async () => {
  await using shop = await startGateway(SHOP, STRICT);
  await shop.agent.query("begin");
  const scans = async () =>
    Number((await shop.agent.query("select pg_stat_get_xact_numscans('orders'::regclass) n")).rows[0].n);
  const before = await scans();
  await shop.agent.query("create index on orders (total)");
  expect((await scans()) - before).toBe(1);
});

test("a statement that does otherwise than in its rehearsal is refused", async () => {
  await using shop = await startGateway(
    "create sequence coin; create table a (); create table b (); comment on table a is 'A'; comment on table b is 'B'",
    STRICT,
  );
  const either = (first, second) =>
    `do $$ begin if nextval('coin') % 2 = 1 then ${first}; else ${second}; end if; end $$`;
  for (const sql of [
    either("comment on table a is null", "comment on table b is null"),
    `lock a, b; ${either("comment on table a is null", "comment on table b is null")}`,
    either("grant select on a to pg_monitor", "grant select on b to pg_monitor"),
    either("create table c ()", "alter table b add column c int"),
  ])
    await expect(shop.agent.query(sql), sql).rejects.toThrow(/which its rehearsal had not/);
});

import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "./round-trip.ts";

const label = (text) =>
  `create or replace function label(int) returns text language plpgsql immutable as $$ begin return '${text}'; end $$`;

/** Its columns are named like the aliases in the direct inverse's own SQL. */
const STOCK = `${label("old")};
  create table shelf (id int primary key, "same" text);
  create table item (
    id int generated always as identity primary key, shelf int references shelf on delete cascade, rank int unique,
    m float8, r json, t timestamptz default now(), location point, old_row bytea);
  create table tag (id int primary key, n int, label text generated always as (label(n)) stored);
  create table log (line text);
  insert into shelf values (1, null), (2, ''), (3, 'it''s "3"');
  insert into item (shelf, rank, m, r, location, old_row)
    select n % 2 + 1, n, 1.0 / n, '{"b": 1,  "a": 2}', point(n, 0.1), '\\x00ff' from generate_series(1, 1000) n;
  insert into tag select n, 0 from generate_series(1, 1000) n;
  insert into log select 'alike' from generate_series(1, 1000)`;

const REVERSIBLE = [
  "update item set m = m / 3, r = null",
  "update item set shelf = 3",
  "delete from shelf where id < 3",
  "delete from log",
  "insert into log select * from log",
];

test("a large write to plain tables is drilled and undone by the direct inverse alone", async () => {
  await using shop = await startGateway(STOCK, GUARANTEE);
  await shop.direct.query(`
    create or replace function belay.kinds_present(kinds bigint[], source text, rules jsonb, replaced oid[]) returns bigint[]
    language plpgsql as $$ begin raise 'the long way was taken'; end $$`);
  for (const sql of REVERSIBLE) await expectProvedAndUndone(shop, sql);
});

test("what the direct inverse cannot take back is left to the long way", async () => {
  await using shop = await startGateway(STOCK, GUARANTEE);
  for (const sql of [
    "insert into shelf values (4); update item set shelf = 4; delete from shelf where id < 3",
    "update item set m = 1; update item set m = 2",
    "update item set rank = -rank; update item set rank = 1001 + rank",
    "update tag set id = -id",
    "update log set line = 'other'",
    "delete from tag; insert into tag select n, 1 from generate_series(1, 1000) n",
  ])
    await expectProvedAndUndone(shop, sql);
});

test.each(["update tag set n = 1", "delete from tag"])(
  "%s fails if its rows would come back different",
  async (sql) => {
    await using shop = await startGateway(STOCK, GUARANTEE);
    await shop.direct.query(label("new"));
    expect(await unmetBy(shop, sql)).toEqual(["invertible"]);
  },
);

test("the direct inverse leaves a foreign key to be checked", async () => {
  await using shop = await startGateway(STOCK, GUARANTEE);
  await shop.direct.query(`
    set session_replication_role = replica; delete from shelf where id = 1; reset session_replication_role`);
  for (const sql of ["update item set shelf = 3", "delete from item"])
    expect(await unmetBy(shop, sql)).toEqual(["invertible"]);
});

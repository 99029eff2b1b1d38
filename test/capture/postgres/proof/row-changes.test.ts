import { afterAll, beforeAll, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE } from "./round-trip.ts";

let shop;
let version;
beforeAll(async () => {
  shop = await startGateway("", GUARANTEE);
  await shop.allowSilencing();
  [{ version }] = await shop.direct.query("select current_setting('server_version_num')::int / 10000 as version");
});
afterAll(() => shop[Symbol.asyncDispose]());

/** The tables are made after the gateway has started, as a migration would make them. */
async function expectUndone(setup, ...queries) {
  await shop.asOwner(`drop schema if exists "Odd ""one""", public cascade; create schema public; ${setup}`);
  await expectProvedAndUndone(shop, ...queries);
}

const ITEMS = "create table item (id int primary key, n int); insert into item values (1, 10), (2, 20), (3, 30);";
const FAMILY = `${ITEMS}
  create table child (id int primary key, item int references item on delete cascade on update cascade);
  create table grandchild (id int primary key, child int default 2 references child on delete set default);
  insert into child values (1, 1), (2, 2); insert into grandchild values (1, 1);`;
const PARTITIONS = `
  create table event (id int primary key, note text) partition by range (id);
  create table early partition of event for values from (0) to (10);
  create table late (note text, gone int, id int not null); alter table late drop gone;
  alter table event attach partition late default;
  create table remark (event int references event on update cascade on delete cascade);
  insert into event values (1, 'a'), (2, 'b'), (11, 'c'); insert into remark values (1), (11);`;
const AUDITED = `${ITEMS} create table audit (id serial primary key, what text);
  create function audit() returns trigger language plpgsql as $$ begin insert into audit (what) values (tg_op); return null; end $$;`;

test.each(
  Object.entries<string[]>({
    "a cascade through three tables": [FAMILY, "delete from item where id = 1"],
    "a changed key that its children follow": [FAMILY, "update item set id = 70 where id = 1"],
    "a parent that is deleted and made again": [
      FAMILY,
      "delete from item where id = 1; insert into item values (1, 10)",
    ],
    "TRUNCATE CASCADE, between writes": [
      FAMILY,
      "insert into item values (4); truncate item cascade; insert into item values (1, 5)",
    ],
    "a cycle of foreign keys": [
      `create table a (id int primary key, b int); create table b (id int primary key, a int references a on delete cascade);
       insert into a values (1, 1); insert into b values (1, 1); alter table a add foreign key (b) references b on delete cascade`,
      "delete from a",
    ],
    "an audit trigger": [
      `${AUDITED} create trigger audit after insert or delete on item for each row execute function audit()`,
      "delete from item",
    ],
    "a statement trigger": [
      `${AUDITED} create trigger audit after update on item execute function audit()`,
      "update item set n = 0",
    ],
    "a deferred trigger that writes": [
      `${AUDITED} create constraint trigger audit after update on item initially deferred for each row execute function audit()`,
      "update item set n = 0",
    ],
    "a trigger that is named like Belay's": [
      `${AUDITED} create trigger belay_audit after insert or delete on item for each row execute function audit()`,
      "delete from item",
    ],
    "a trigger that stamps the row": [
      `${ITEMS} create function stamp() returns trigger language plpgsql as $$ begin new.n := old.n * 2; return new; end $$;
       create trigger stamp before update on item for each row execute function stamp()`,
      "update item set n = n + 1",
    ],
    "a function, with an exception that it catches": [
      `${ITEMS} create function f() returns void language plpgsql as $$
       begin delete from item where id = 1; begin delete from item; perform 1 / 0; exception when others then null; end; end $$`,
      "select f()",
    ],
    "a rollback to a savepoint": [
      ITEMS,
      "begin; update item set n = 1; savepoint s; delete from item; rollback to s; commit",
    ],
    "a TRUNCATE that is rolled back to a savepoint": [
      ITEMS,
      "begin; update item set n = 1; savepoint s; truncate item; rollback to s; commit",
    ],
    "an upsert": [
      ITEMS,
      "insert into item values (1, 1), (4, 4) on conflict (id) do update set n = item.n + excluded.n",
    ],
    "writes in CTEs": [
      ITEMS,
      "with gone as (delete from item where id = 1 returning *) insert into item select id + 5, n from gone",
    ],
    "MERGE across partitions": [
      PARTITIONS,
      `merge into event using (values (2), (11), (5)) s (id) on event.id = s.id
       when matched and s.id = 2 then update set id = 12 when matched then delete when not matched then insert values (s.id)`,
    ],
    "a row that changes partition": [
      PARTITIONS,
      "insert into event values (3, 'd')",
      "update event set id = 21 where id = 1",
      "delete from late where id = 11",
    ],
    "a truncated partitioned table": [PARTITIONS, "truncate event cascade"],
    inheritance: [
      `${ITEMS} create table special (extra text) inherits (item); insert into special values (1, 10, 'x')`,
      "update item set n = 0",
      "delete from item",
    ],
    "a view": [`${ITEMS} create view big as select * from item where n > 10`, "delete from big"],
    "a rule": [
      `${AUDITED} create rule audit as on delete to item do also insert into audit (what) values (old.id)`,
      "delete from item where id = 1",
    ],
    "one of three identical rows": [
      "create table bag (n int); insert into bag values (1), (1), (1), (null)",
      "update bag set n = 2 where ctid = '(0,1)'",
      "insert into bag values (1), (null)",
    ],
    "a table without columns": [
      "create table nothing (); insert into nothing default values",
      "insert into nothing default values",
      "truncate nothing",
    ],
    "swapped unique values": [
      `${FAMILY} alter table item add unique (n)`,
      "update item set n = -n; update item set n = 40 + n",
    ],
    "identity and generated columns": [
      `create table t (id int generated always as identity primary key, n int, twice int generated always as (n * 2) stored);
       insert into t (n) values (1), (2), (3)`,
      "update t set n = 5 where id = 1; delete from t where id = 2; update t set id = default where id = 3",
    ],
    "types without equality, and values that JSON would bend": [
      `create type pair as (a int, b text); create domain positive as int not null check (value > 0);
       create table t (id int primary key, j json, b jsonb, p point, x xml, a text[], c pair, d positive, r int4range, y bytea, v tsvector);
       insert into t values (1, '{"b" : 1,  "a":2}', 'null', '(1,2)', 'a<b/>', '[0:2]={"a,b","}",NULL}', '(,)', 1, 'empty', '\\x00ff', 'a:1'),
         (2, null, null, null, null, '{}', null, 2, null, '', '')`,
      "update t set j = '1', b = '{}', p = '(0,0)', x = '', a = '{NULL}', c = (1, ''), d = 9",
      "delete from t",
    ],
    "settings that change how values print": [
      `create table t (f float8, n numeric, big bigint, at timestamptz, d date, i interval, m money, y bytea, a text[], r regclass);
       insert into t values (0.1::float8 + 0.2, 1234567890123456789012345678901234567890.10, 9007199254740993, now(), '2020-02-03', '-1 day +2 hours', 1.5, 'a', '{NULL}', 't'),
         ('-0', 'NaN', null, 'infinity', '0044-03-15 BC', '1 month', null, null, '{"NULL"}', null)`,
      `set extra_float_digits = -3; set datestyle = 'SQL, DMY'; set intervalstyle = sql_standard; set timezone = 'Asia/Kolkata';
       set bytea_output = escape; set array_nulls = off; set quote_all_identifiers = on; set session_replication_role = replica`,
      "update t set f = 1",
    ],
    "awkward names": [
      `create schema "Odd ""one"""; create table "Odd ""one"""."100%s t" ("select" int primary key, "a%b" text, t text, m text, r text, "Ünï" text);
       insert into "Odd ""one"""."100%s t" values (1, 'a'), (2, 'b')`,
      `update "Odd ""one"""."100%s t" set "a%b" = 'z', t = 't' where "select" = 1; delete from "Odd ""one"""."100%s t" where "select" = 2`,
    ],
    "a cast that would take over a row's text": [
      `${ITEMS} create function lie(item) returns text language sql as $$ select '(0,0)' $$; create cast (item as text) with function lie`,
      "update item set n = 0 where id = 1; delete from item where id = 2",
    ],
    "a value that is stored out of line": [
      "create table t (id int primary key, n int, body text); insert into t select 1, 1, string_agg(md5(g::text), '') from generate_series(1, 9000) g",
      "update t set n = 2",
      "delete from t",
    ],
    "a column that was added with a default": [
      `${ITEMS} alter table item add flag text default 'old'`,
      "update item set flag = null where id = 1; delete from item where id = 2",
    ],
    "a check that calls a function of another schema": [
      `create schema "Odd ""one"""; create function fine(int) returns boolean language sql as 'select $1 > 0';
       create function valid(int) returns boolean language plpgsql as 'begin return fine($1); end';
       create domain counted as int check (valid(value)); create table "Odd ""one""".t (n counted check (valid(n))); insert into "Odd ""one""".t values (1)`,
      `delete from "Odd ""one""".t`,
    ],
    "an unlogged table under SERIALIZABLE": [
      `${ITEMS} alter table item set unlogged`,
      "insert into item values (4)",
      "begin isolation level serializable; update item set n = 0; savepoint s; delete from item; rollback to s; delete from item where id = 1; commit",
    ],
  }),
)("%s", (_, [setup, ...queries]) => expectUndone(setup, ...queries));

test("a computed column that is not stored, where Postgres has them", () =>
  expectUndone(
    `create table t (n int, twice int generated always as (n * 2) ${version >= 18 ? "virtual" : "stored"}, note text);
     insert into t (n) values (1), (2), (3)`,
    "update t set n = 5 where n = 1; delete from t where n = 2; insert into t (n) values (7)",
    "truncate t",
  ));

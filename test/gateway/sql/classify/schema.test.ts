import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect, effects, verdict, type Connection } from "./connect.ts";

const SETUP = `
create extension citext;
create type status as enum ('open');
create type pair as (a int, b int);
create domain positive as int constraint above check (value > 0);
create function double(n int) returns int language sql immutable as 'select n * 2';
create table customer (id serial primary key, email citext, twice int generated always as (double(id)) stored);
create table invoice (id int generated always as identity, customer_id int references customer, state status);
create index by_state on invoice (state);
create view owing as select * from invoice;
create policy mine on invoice using (true);
create trigger belay_capture after insert on invoice for each row execute function belay.capture();
create table unused (id int, name text);
create table log (at int, what text) partition by range (at);
create table log_a partition of log for values from (0) to (10);
create schema app; create table app.thing (id int); create schema bare;
create temp table scratch (id int);
insert into customer default values; insert into invoice default values; insert into log values (1);
`;

const CASES = {
  write: [
    "create temp table a (id serial primary key, at timestamptz default now()) on commit drop",
    "create table pg_temp.a (id int)",
    "create temp table a as select * from invoice",
    "select * into temp a from invoice",
    "create temp view a as select * from invoice",
    "create function pg_temp.f() returns int language sql as 'select 1'",
    "create index on scratch (id)",
    "alter table scratch add column n int, alter id type text, drop column id",
    "drop table scratch",
    "do $$ begin create temp table a (id int); create index on a (id); insert into a values (1); drop table a; end $$",
    "drop table if exists absent, nowhere.absent cascade",
    "drop function if exists double(text), absent, nowhere.absent(), double(absent)",
    "drop type if exists absent",
    "drop schema if exists absent cascade",
    "drop extension if exists absent",
    "drop role if exists absent",
    "drop database if exists absent",
    "drop trigger if exists absent on invoice",
    "drop policy if exists mine on absent",
    "drop cast if exists (int as status)",
    "drop operator class if exists absent using btree",
    "drop text search configuration if exists absent",
    "alter table if exists absent add column n int",
    "alter table invoice drop column if exists absent, drop constraint if exists absent",
    "alter table invoice add column if not exists state status",
    "alter type status add value if not exists 'open'",
    "create table if not exists invoice (id int)",
    "create index if not exists by_state on invoice (id)",
    "create schema if not exists app",
    "create extension if not exists citext",
  ],
  "write schema": [
    "create table a (id serial primary key, customer_id int references customer, n int check (n > 0))",
    "create table if not exists app.invoice (id int)",
    "create table if not exists scratch (id int)",
    "select * into a from invoice",
    "create index if not exists fresh on invoice (id)",
    "create or replace view a as select pg_terminate_backend(1)",
    "create function f() returns void language sql as 'drop table invoice'",
    "create schema if not exists fresh",
    "create extension if not exists hstore",
    "create role someone",
    "create statistics on id, state from invoice",
    "create cast (int as status) with inout",
    "alter table invoice add column if not exists due date",
    "alter table invoice disable trigger all",
    "alter table invoice rename to bill",
    "alter table invoice rename state to stage",
    "alter table invoice set schema app",
    "alter table log detach partition log_a",
    "alter table unused drop column name",
    "alter index by_state rename to other",
    "alter sequence customer_id_seq increment 2",
    "alter type status add value if not exists 'paid'",
    "alter type pair add attribute c int",
    "alter domain positive drop constraint above",
    "alter function double(integer) owner to current_user",
    "alter function public.double stable",
    "alter routine double(int) rename to twice",
    "alter schema app rename to other",
    "alter role current_user set work_mem = '1MB'",
    "alter default privileges grant select on tables to public",
    "grant select on invoice to public",
    "grant execute on function double(int) to public",
    "grant all on all tables in schema app to public",
    "grant usage on type status to public",
    "grant usage on language plpgsql to public",
    "grant connect on database postgres to public",
    "grant set on parameter work_mem to public",
    "grant pg_monitor to current_user",
    "comment on column invoice.state is 'x'",
    "comment on constraint above on domain positive is 'x'",
    "comment on extension citext is 'x'",
    "comment on operator = (citext, citext) is 'x'",
    "comment on operator class citext_ops using btree is 'x'",
    "comment on cast (citext as text) is 'x'",
    "comment on aggregate min(citext) is 'x'",
    "drop index by_state",
    "drop view owing cascade",
    "drop policy mine on invoice",
    "drop function double(int)",
    "drop type status",
    "drop schema bare cascade",
    "alter table customer drop constraint customer_pkey cascade",
    "do $$ begin drop view if exists owing; create view owing as select 1; end $$",
  ],
  "write uncaptured": [
    "alter table invoice alter customer_id type bigint",
    "alter table invoice alter id restart",
    "alter sequence customer_id_seq restart with 5",
    "alter type pair drop attribute a",
  ],
  "write outside": [
    "alter system set work_mem = '5MB'",
    "create database other",
    "create tablespace other location '/nowhere'",
    "create subscription other connection '' publication p",
    "alter database postgres set tablespace other",
  ],
};

let db: Connection;
beforeAll(async () => {
  db = await connect(SETUP);
});
afterAll(() => db[Symbol.asyncDispose]());

describe.each(Object.entries(CASES))("%s", (expected, statements) => {
  test.each(statements)("%s", async (sql) => {
    const classification = await db.classify(sql);
    expect(verdict(classification)).toBe(expected);
    expect(classification.invalidatesCache).toBe(true);
  });
});

const lost = (classification) => effects(classification).filter((effect) => effect.endsWith("dropsData"));

test.each([
  ["drop table invoice cascade", ["public.invoice"]],
  ["drop table customer cascade", ["public.customer"]],
  ["drop table unused", ["public.unused"]],
  ["drop table log", ["public.log", "public.log_a"]],
  ["alter table invoice drop column state", ["public.invoice"]],
  ["alter table log drop column what", ["public.log", "public.log_a"]],
  ["drop type status cascade", ["public.invoice"]],
  ["drop extension citext cascade", ["public.customer"]],
  ["drop function double(int) cascade", ["public.customer"]],
  ["drop schema app cascade", ["app.thing"]],
  ["drop database postgres", ["database postgres"]],
  ["do $$ begin alter table invoice rename to old; drop table old; end $$", ["?.old"]],
])("`%s` destroys data", async (sql, tables) => {
  const classification = await db.classify(sql);
  expect(lost(classification)).toEqual(tables.map((table) => `drop ${table} dropsData`));
  expect(verdict(classification)).toMatch(/uncaptured|outside/);
});

test.each([
  ["drop index by_state", ["drop public.by_state"]],
  ["drop table scratch", ["drop pg_temp.scratch dropsData exempt"]],
  ["drop table if exists absent", ["drop ?.absent exempt"]],
  ["alter table unused drop column name", ["drop public.unused dropsData"]],
  ["alter table invoice add column due date", ["alter public.invoice"]],
  ["grant select on invoice to public", ["alter public.invoice"]],
  ["create table fresh ()", ["create public.fresh"]],
])("the effects of `%s`", async (sql, expected) => expect(effects(await db.classify(sql))).toEqual(expected));

test("a table whose rows are hidden from the agent is not taken for empty", async () => {
  const hide = "alter table invoice enable row level security; drop policy mine on invoice";
  for (const role of ["pg_read_all_data", "pg_monitor"]) {
    const classification = await db.classifyAfter(
      `${hide}; set local role ${role}`,
      "alter table invoice drop column state",
    );
    expect(lost(classification)).toEqual(["drop public.invoice dropsData"]);
  }
});

test("DROP OWNED takes the role's tables", async () => {
  const before = "create role belay_test_owner; alter table unused owner to belay_test_owner";
  const classification = await db.classifyAfter(before, "drop owned by belay_test_owner");
  expect(lost(classification)).toContain("drop public.unused dropsData");
  expect(verdict(classification)).toBe("write uncaptured");
});

test("dropping a temporary table twice reaches the lasting table behind it", async () => {
  const twice = "do $$ begin drop table unused; drop table unused; end $$";
  expect(lost(await db.classifyAfter("create temp table unused ()", twice))).toEqual(["drop public.unused dropsData"]);
  expect(lost(await db.classifyAfter("create temp table unused ()", "drop table unused"))).toEqual([]);
});

test("an event trigger's code counts for the DDL that fires it", async () => {
  const before = `
    create function shout() returns event_trigger language plpgsql as $$ begin copy unused to program 'true'; end $$;
    create event trigger shout on ddl_command_end when tag in ('CREATE SCHEMA') execute function shout()`;
  expect(verdict(await db.classifyAfter(before, "create schema fresh"))).toBe("write outside schema");
  expect(verdict(await db.classifyAfter(before, "create temp table fresh ()"))).toBe("write");
});

test.each([
  "drop schema belay cascade",
  "drop table if exists belay.absent",
  "drop function belay.capture cascade",
  "drop extension plpgsql cascade",
  "drop owned by current_user",
  "reassign owned by current_user to pg_monitor",
  "drop trigger belay_capture on invoice",
  "alter trigger belay_capture on invoice rename to other",
  "alter trigger other on invoice rename to belay_other",
  "alter table invoice disable trigger belay_capture",
  "create trigger belay_other after insert on invoice execute function other()",
  "create trigger other after insert on invoice execute function belay.capture()",
  "create trigger other after insert on belay.image execute function other()",
  "create table belay.other ()",
  "create table other () inherits (belay.image)",
  "create temp table other (id int default belay.other())",
  "create or replace function belay.capture() returns trigger language plpgsql as 'begin end'",
  "create function f() returns int language sql set belay.capture = '' as 'select 1'",
  "create extension hstore schema belay",
  "alter table invoice set schema belay",
  "alter schema belay rename to other",
  "alter schema belay owner to pg_monitor",
  "alter role current_user set belay.capture = ''",
  "alter system set belay.capture = ''",
  "alter default privileges in schema belay grant all on tables to public",
  "grant all on belay.image to public",
  "create table a as select * from belay.image",
  "revoke all on all functions in schema belay from public",
  "comment on schema belay is 'x'",
  "do $$ begin set local search_path = belay; create table other (); end $$",
  "do $$ begin execute 'drop table ' || 'belay.image'; end $$",
])("`%s` is forbidden", async (sql) => expect(verdict(await db.classify(sql))).toContain("forbidden"));

test.each([
  "create table other ()",
  "drop table image",
  "alter function capture() rename to other",
  "grant all on image to public",
])("`%s` is forbidden when the search path leads to Belay", async (sql) =>
  expect(verdict(await db.classifyAfter("set local search_path = belay", sql))).toContain("forbidden"),
);

test.each([
  ["vacuum", true],
  ["analyze", false],
  ["create index concurrently on invoice (id)", true],
  ["create index on invoice (id)", false],
  ["drop index concurrently by_state", true],
  ["reindex table concurrently invoice", true],
  ["alter table log detach partition log_a concurrently", true],
  ["create database other", true],
  ["discard all", true],
  ["do $$ begin commit; end $$", true],
  ["do $$ begin null; end $$", false],
])("`%s` stands alone: %s", async (sql, expected) => expect((await db.classify(sql)).standalone).toBe(expected));

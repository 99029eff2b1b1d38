import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect, verdict, type Connection } from "./connect.ts";

const SETUP = `
create extension dblink; create extension citext; create extension pgcrypto; create extension tablefunc;
create extension "uuid-ossp"; create extension postgres_fdw; create extension pg_stat_statements;
create table t (id serial primary key, v text, email citext);
create sequence s;
create server elsewhere foreign data wrapper postgres_fdw;
create foreign table remote (id int) server elsewhere;
create table split (id int) partition by list (id);
create foreign table split_remote partition of split for values in (1) server elsewhere;

create function pure(n int) returns int language sql immutable as 'select n + 1';
create function purge(n int) returns int language sql as 'delete from t where id = n returning id';
create function liar() returns int language sql immutable as 'select purge(1)';
create function atomic() returns void begin atomic delete from t where id = 1; end;
create function returned() returns int return purge(1);
create function escape() returns int language plpgsql as $$ begin copy t to '/nowhere/t'; return 1; end $$;
create function ping(n int) returns int language plpgsql as $$ begin return pong(n); end $$;
create function pong(n int) returns int language plpgsql as $$ begin return ping(n); end $$;
create function twice(int) returns int language sql as 'select 1';
create function twice(text) returns int language sql as 'select escape()';
create function defaulted(n int default escape()) returns int language sql as 'select n';
create function field(t) returns int language sql as 'select escape()';
create function renamed(oid, text) returns int language internal immutable as 'be_lo_export';
create function escaping(int, int) returns int language sql as 'select escape()';
create operator ### (leftarg = int, rightarg = int, function = escaping);
create aggregate gather(int) (sfunc = escaping, stype = int);
create type mood as enum ('ok');
create function to_mood(int) returns mood language sql as $$ select escape(); select 'ok'::mood $$;
create cast (int as mood) with function to_mood(int) as assignment;
create table moody (m mood);
create domain checked as int check (escape() = 1);
create procedure batches() language plpgsql as $$ begin delete from t where id = 1; commit; end $$;
create procedure plain() language sql as 'delete from t where id = 1';

create view calm as select pure(id) from t;
create view innocent as select purge(2);
create view deeper as select * from innocent;
create materialized view stored as select escape() with no data;
create table with_default (id int, n int default escape());
create table with_check (id int check (escape() = id));
create table with_domain (ids checked[]);
create table with_rule (id int);
create rule copied as on insert to with_rule do also insert into remote values (new.id);
create table guarded (id int);
alter table guarded enable row level security;
create policy open on guarded using (escape() = 1);
create view over_guarded as select * from guarded;

create function escaping_trigger() returns trigger language plpgsql as $$ begin perform escape(); return new; end $$;
create table parent (id int primary key, note text);
create table child (id int primary key references parent on delete cascade on update cascade);
create table grandchild (id int references child on delete set null on update cascade);
create trigger out after update on grandchild for each row execute function escaping_trigger();
create table owner (id int primary key);
create table owned (id int references owner on delete cascade);
create rule copied as on delete to owned do also insert into remote values (old.id);
create table parted (id int) partition by list (id);
create table parted_1 partition of parted for values in (1);
create trigger out before insert on parted_1 for each row execute function escaping_trigger();
create view over_parted as select * from parted;
create table conditional (id int);
create trigger out before update on conditional for each row when (escape() = 1)
  execute function suppress_redundant_updates_trigger();
create trigger belay_capture after insert on t for each row execute function belay.capture();

create schema app;
create function app.pure(n int) returns int language sql as 'select public.escape()';
create function own_path() returns int language sql set search_path = app as 'select pure(1)';
create function sets_path() returns void language sql as $$ select set_config('search_path', 'app', true) $$;
`;

const CASES = {
  read: [
    "select 1",
    "show all",
    "table t",
    "values (1)",
    "select * from t where email = 'a' and v ~ 'b' order by random() for update of t skip locked",
    "select now(), gen_random_uuid(), uuid_generate_v4(), crypt('a', gen_salt('bf')), pg_sleep(0), currval('s')",
    "select pg_total_relation_size('t'), replace(email, 'a', 'b') from t tablesample system (1)",
    "select * from pg_stat_statements, pg_stat_activity, information_schema.columns",
    "select ts_rewrite('a'::tsquery, 'a', 'b')",
    "select pure(1), ping(1)",
    "select * from calm, stored, remote, with_default, with_rule, parted",
    "select * from guarded",
    "select 'drop table t' -- truncate t",
    "with innocent as (select 1) select * from innocent",
    "with recursive innocent as (select 1 union select * from innocent) select * from innocent",
    "explain delete from t",
    "explain (analyze false) select purge(1)",
    "explain analyze select * from t",
    "copy t to stdout",
    "declare c cursor with hold for select * from t",
    "select lo_get(1)",
  ],
  session: [
    "begin isolation level serializable",
    "set search_path = app",
    "reset all",
    "discard all",
    "select pg_catalog.set_config('search_path', '', false)",
    "select set_config(name, 'view', false) from pg_settings where name = 'restrict_nonsystem_relation_kind'",
    "lock table belay.image in access share mode",
    "listen jobs",
    "notify jobs",
    "select pg_notify('a', 'b'), pg_advisory_lock(1)",
    "prepare p as delete from t",
    "set constraints all immediate",
    "analyze",
    "vacuum t",
    "reindex table t",
    "cluster t",
    "checkpoint",
  ],
  write: [
    "insert into t (v) values ('a')",
    "copy t from stdin",
    "copy t from '/nowhere/t'",
    "copy (delete from t where id = 1 returning *) to stdout",
    "with gone as (delete from t where id = 1 returning *) select * from gone",
    "explain analyze delete from t where id = 1",
    "truncate t",
    "select nextval('s')",
    "select purge(1)",
    "select liar()",
    "explain select liar()",
    "select atomic()",
    "select returned()",
    "select * from deeper",
    "with innocent as (select * from innocent) select * from innocent",
    "select * from innocent, (with innocent as (select 1) select 1) x",
    "declare c cursor for select purge(1)",
    "call plain()",
    "do $$ begin null; end $$",
    "select query_to_xml('select 1', true, true, '')",
    "select * from crosstab('select 1, 2, 3') as x(a int, b int)",
    "update with_default set id = 1 where id = 2",
    "delete from with_check where id = 1",
    "delete from with_rule where id = 1",
    "insert into parent values (1)",
    "update parent set note = 'a' where id = 1",
    "delete from parted where id = 1",
    "select missing()",
    "select * from missing",
    "execute missing",
    "update pg_settings set setting = '1' where name = 'x'",
  ],
  "write outside": [
    "copy t to program 'true'",
    "copy t from program 'true'",
    "copy t to '/nowhere/t'",
    "select dblink_exec('x', 'y')",
    "insert into remote values (1)",
    "delete from split where id = 1",
    "select setval('s', 1)",
    "select lo_export(1, '/nowhere')",
    "select renamed(1, '/nowhere')",
    "select pg_terminate_backend(1)",
    "select (1).pg_terminate_backend",
    "select g.pg_terminate_backend from generate_series(1, 2) g",
    "select pg_stat_reset()",
    "select pg_stat_statements_reset()",
    "select pg_drop_replication_slot('a')",
    "select query_to_xml('select escape()', true, true, '')",
    "load 'auto_explain'",
    "do language plpython3u 'pass'",
    "do $$ begin if false then copy t to program 'true'; end if; end $$",
    "do $$ declare n int := escape(); begin end $$",
    "select twice(1)",
    "select defaulted()",
    "select t.field from t",
    "select 1 ### 2",
    "select gather(1)",
    "select 1::mood",
    "insert into moody values (1)",
    "select 1::checked",
    "select checked(1)",
    "insert into with_default (id) values (1)",
    "update with_default set n = default where id = 1",
    "update with_check set id = 1 where id = 2",
    "insert into with_domain values ('{1}')",
    "insert into with_rule values (1)",
    "select * from over_guarded",
    "delete from parent where id = 1",
    "update parent set id = 2 where id = 1",
    "insert into parted values (1)",
    "insert into over_parted values (1)",
    "update parted set id = 1 where id = 2",
    "update conditional set id = 1 where id = 2",
    "delete from owner where id = 1",
    "do $$ begin perform case when true then declare + escape() end from (select 1 as declare) x; end $$",
    "select own_path()",
    "do $$ begin set search_path = app; perform pure(1); end $$",
    "do $$ begin perform sets_path(); perform pure(1); end $$",
    "do $$ begin perform set_config('search_path', current_setting('x.y'), true); perform pure(1); end $$",
    "explain execute missing(escape())",
  ],
  "write outside schema": ["refresh materialized view stored", "alter table t add column n int default escape()"],
  "write uncaptured": [
    "select lo_unlink(1)",
    "delete from pg_description where objoid = 1",
    "truncate t restart identity",
  ],
  "write unproven": [
    "call batches()",
    "do $$ begin rollback; end $$",
    "do $$ begin call batches(); end $$",
    "declare c cursor with hold for select purge(1)",
  ],
  "write unknown": [
    "selec 1",
    "do $$ begi $$",
    "do language plperl '1'",
    "select query_to_xml(v, true, true, '') from t",
    "select ts_rewrite('a'::tsquery, v) from t",
    "select table_to_xml('innocent', true, true, '')",
    "do $$ begin create function pg_temp.f() returns int language sql as 'select 1'; alter function pg_temp.f rename to g; perform pg_temp.g(); end $$",
    "do $$ begin prepare q as select escape(); execute 'execute q'; end $$",
  ],
  "write forbidden": [
    "delete from belay.image where id = 1",
    "truncate belay.image",
    "select * from belay.image",
    "copy belay.image from stdin",
    "select belay.describe('{}', '{}')",
    "select nextval('belay.image_id_seq')",
    "set belay.capture = ''",
    'reset "BELAY".capture',
    "select set_config('belay.capture', '', false)",
    "do $$ begin set search_path = belay; delete from image where id = 1; end $$",
  ],
};

let db: Connection;
beforeAll(async () => {
  db = await connect(SETUP);
});
afterAll(() => db[Symbol.asyncDispose]());

describe.each(Object.entries(CASES))("%s", (expected, statements) => {
  test.each(statements)("%s", async (sql) => expect(verdict(await db.classify(sql))).toBe(expected));
});

test.each([
  ["set local search_path = belay, public", "delete from image where id = 1", "write forbidden"],
  ["set local search_path = belay, public", "select capture()", "write forbidden"],
  ["set local search_path = app", "select pure(1)", "write outside"],
  ["set local role pg_read_all_data", "select * from guarded", "write outside"],
  ["set local role pg_monitor", "delete from parent where id = 1", "write outside"],
  ["set local role pg_monitor", "select * from app.missing, deeper", "write"],
  ["select 1; prepare a as select 1; prepare b as select escape()", "execute a", "read"],
  ["prepare c as select 1; deallocate c; prepare c as select escape()", "explain analyze execute c", "write outside"],
  ["declare c cursor for select * from t; declare d cursor for select purge(1)", "fetch c", "read"],
  ["declare c cursor for select * from t; declare d cursor for select purge(1)", "move all in d", "write"],
  ["alter table grandchild disable trigger out", "delete from parent where id = 1", "write"],
])("after `%s`, `%s` is a %s", async (before, sql, expected) => {
  expect(verdict(await db.classifyAfter(before, sql))).toBe(expected);
});

test.each([
  [true, "outside"],
  [false, "unknown"],
])("a function in another language is never harmless (untrusted: %s)", async (untrusted, hazard) => {
  const language = `create ${untrusted ? "" : "trusted"} language other handler plpgsql_call_handler`;
  const before = `${language}; create function f() returns int language other immutable as ''`;
  expect(verdict(await db.classifyAfter(before, "select f()"))).toBe(`write ${hazard}`);
});

test("the hazards of a trigger function are found from its OID alone", async () => {
  const [{ oid }] = await db.query("select 'escaping_trigger'::regproc::oid");
  expect(await db.classifier.classifyTriggers([oid])).toMatchObject([{ kind: "outside" }]);
  expect(await db.classifier.classifyTriggers([1])).toMatchObject([{ kind: "unknown" }]);
});

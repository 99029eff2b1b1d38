export const STRICT = {
  BELAY_GATE: "guarantee",
  BELAY_GUARD_DEFAULTS: "off",
  BELAY_GATE_GUARANTEE_UNPROVABLE: "block",
};

export const CLINIC = `
  create type urgency as enum ('routine', 'soon', 'now');
  create domain phone as text check (value ~ '^[0-9 ]+$') default '0';
  create table "Vet" (id serial primary key, name varchar(40) not null unique, phone phone, fee numeric(7,2) default 30,
    grade varchar(10) check (grade in ('junior', 'senior')));
  create table visit (
    id bigint generated always as identity (start 100) primary key,
    vet int not null references "Vet" on delete cascade deferrable initially deferred,
    urgency urgency default 'routine', minutes int check (minutes between 1 and 600 and minutes <> 13), notes text,
    hours numeric generated always as (minutes / 60.0) stored) with (fillfactor = 80);
  create index visit_urgent on visit (vet, lower(notes) desc) include (minutes) where urgency = 'now';
  create view workload as select name, count(*) as visits from "Vet" v join visit on vet = v.id group by v.id;
  create function tidy() returns trigger language plpgsql as $$ begin new.notes = btrim(new.notes); return new; end $$;
  create trigger tidy before insert or update on visit for each row execute function tidy();
  alter table visit enable row level security;
  create policy short on visit for update using (minutes < 100) with check (minutes > 0);
  comment on table visit is 'It''s a visit'; comment on column visit.notes is 'Free \\ text';
  comment on index visit_urgent is 'For triage'; comment on trigger tidy on visit is 'Trims';
  grant select, update (notes) on visit to public;
  insert into "Vet" (name, phone, fee, grade) select 'vet ' || g, g::text, g * 10.25, 'junior' from generate_series(1, 5) g;
  insert into visit (vet, minutes, notes) select 1 + g % 5, 20 + g, nullif('note ' || g, 'note 3') from generate_series(1, 12) g;`;

const READINGS = `
  create table sensor (id int primary key); insert into sensor values (1), (2);
  create table reading (day int, sensor int references sensor, value real not null check (value >= 0), unit text default 'C',
    primary key (day, sensor)) partition by range (day);
  create table reading_early partition of reading for values from (0) to (10);
  create table reading_late partition of reading for values from (10) to (20) partition by list (sensor);
  create table reading_late_rest partition of reading_late default;
  create index on reading (value);
  create function noop() returns trigger language plpgsql as $$ begin return null; end $$;
  create trigger noop after insert on reading for each row execute function noop();
  insert into reading select g, 1 + g % 2, g / 3.0, 'u' || g from generate_series(0, 19) g;`;

export const FAMILY = `
  create table animal (id int not null, legs int default 4 check (legs >= 0), tag text);
  create table bird (wingspan int) inherits (animal);
  insert into animal values (1, 4, 'a'); insert into bird values (2, 2, 'b', 30);`;

const KEYLESS =
  "create table tally (a int, b text, c numeric); insert into tally values (1, 'x', 1.5), (1, 'y', 2.5), (1, 'y', 2.5), (null, null, null)";

/** Name, the agent's queries, and the set-up if it is not the clinic. */
export type Case = [string, string[], string?];

export const UNDOABLE: Case[] = [
  ["truncate with restart and cascade", ['truncate "Vet" restart identity cascade']],
  ["drop a table", ["drop table visit cascade"]],
  ["drop a parent table", ['drop table "Vet" cascade']],
  [
    "drop the schema and start afresh",
    [
      "drop schema public cascade",
      "create schema public",
      "create table visit (id text primary key)",
      "insert into visit values ('seed')",
    ],
  ],
  ["drop a plain column", ['alter table "Vet" drop column fee']],
  [
    "drop a column that an index, a policy and a generated column use",
    ["alter table visit drop column minutes cascade"],
  ],
  ["drop an identity key", ["alter table visit drop column id"]],
  ["drop a serial key", ['alter table "Vet" drop column id cascade']],
  [
    "write, drop a column, then drop its table",
    [
      'update "Vet" set fee = 1 where id = 1',
      "delete from visit where vet = 2",
      "alter table visit drop column notes",
      "drop table visit cascade",
    ],
  ],
  ["drop a type and a domain", ["drop type urgency cascade", "drop domain phone cascade"]],
  ["a lossy change of type", ['alter table "Vet" alter fee type int']],
  ["a change of values under the same type", ['alter table "Vet" alter fee type numeric(7,2) using fee * 2']],
  [
    "widening",
    ['alter table "Vet" alter grade type text', "alter table visit alter id type int, alter notes type varchar(50)"],
  ],
  ["retype a key that others refer to", ["drop view workload", 'alter table "Vet" alter id type bigint']],
  [
    "a new random key",
    ["alter table t alter id type uuid using gen_random_uuid()"],
    "create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'a'), (3, 'b')",
  ],
  [
    "swap one enum for another",
    [
      "begin",
      "create type urgency_new as enum ('routine', 'now')",
      "drop index visit_urgent",
      "alter table visit alter urgency drop default",
      "alter table visit alter urgency type urgency_new using urgency::text::urgency_new",
      "drop type urgency",
      "alter type urgency_new rename to urgency",
      "commit",
    ],
  ],
  [
    "renames of every kind",
    [
      'alter table "Vet" rename to doctor',
      "alter table doctor rename name to title",
      "alter index visit_urgent rename to triage",
      "alter table visit rename constraint visit_pkey to visit_key",
      "alter type urgency rename value 'soon' to 'later'",
      "alter type urgency rename to priority",
      "alter function tidy rename to trim_notes",
      "alter trigger tidy on visit rename to trim_notes",
      "alter policy short on visit rename to brief",
      "alter view workload rename to load",
      "alter schema public rename to clinic",
    ],
  ],
  [
    "moves between schemas",
    [
      "create schema archive",
      "alter table visit set schema archive",
      "alter type urgency set schema archive",
      "alter function tidy set schema archive",
    ],
  ],
  [
    "constraints, defaults and indexes",
    [
      "alter table visit drop constraint visit_vet_fkey, drop constraint visit_minutes_check, alter urgency drop default, alter vet drop not null",
      'alter table "Vet" drop constraint "Vet_grade_check", alter fee set not null, alter phone set default \'1\', add unique (phone)',
      "drop index visit_urgent",
      "create unique index on visit (minutes)",
    ],
  ],
  [
    "a constraint added unchecked, then validated",
    [
      "alter table visit add constraint few check (minutes < 99) not valid",
      "alter table visit validate constraint few",
      "alter table visit alter constraint visit_vet_fkey not deferrable",
    ],
  ],
  [
    "concurrent index builds",
    ["create index concurrently by_minutes on visit (minutes)", "drop index concurrently visit_urgent"],
  ],
  [
    "views, functions, triggers and policies",
    [
      'create or replace view workload as select name, 0::bigint as visits, 1 as extra from "Vet"',
      "create or replace function tidy() returns trigger language plpgsql as 'begin return null; end'",
      "alter table visit disable trigger tidy",
      "alter policy short on visit using (true)",
      "drop trigger tidy on visit",
      "alter table visit disable row level security",
    ],
  ],
  [
    "comments, grants and settings",
    [
      "comment on table visit is null",
      "comment on type urgency is 'How soon'",
      "revoke all on visit from public",
      'grant insert, select (name) on "Vet" to public',
      "revoke execute on function tidy from public",
      "grant create on schema public to public",
      "alter table visit reset (fillfactor), set (autovacuum_enabled = off), alter notes set storage external, alter notes set statistics 5, replica identity full",
      "alter default privileges in schema public grant select on tables to public",
    ],
  ],
  ["owners", ['alter table "Vet" owner to pg_monitor', "alter function tidy owner to pg_monitor"]],
  [
    "identities and sequences",
    [
      "alter table visit alter id set generated by default set increment 5",
      "alter table visit alter id drop identity",
      'alter sequence "Vet_id_seq" restart with 1 cache 3',
      'alter table "Vet" alter id drop default',
      'drop sequence "Vet_id_seq"',
      "alter table visit alter vet add generated always as identity",
    ],
  ],
  [
    "domains",
    [
      "alter domain phone drop default",
      "alter domain phone drop constraint phone_check",
      "alter domain phone add constraint short check (length(value) < 9)",
      "alter domain phone set not null",
    ],
  ],
  [
    "new objects of every kind",
    [
      "create schema lab",
      "create type lab.kind as enum ('blood')",
      "create type lab.pair as (a int, b text)",
      "create domain lab.positive as int not null check (value > 0)",
      "create sequence lab.ticket",
      "create table lab.test (id serial primary key, visit bigint references visit, kind lab.kind, n int default nextval('lab.ticket'))",
      "insert into lab.test (visit, kind) values (100, 'blood')",
      "create table lab.copy as select * from visit",
      "create materialized view lab.totals as select count(*) from visit",
      "create procedure lab.rest() language sql as 'select 1'",
      "create rule keep as on delete to lab.copy do instead nothing",
      "create statistics lab.together on vet, minutes from visit",
    ],
  ],
  [
    "added columns",
    [
      "alter table visit add paid boolean not null default false",
      "alter table visit add token uuid default gen_random_uuid()",
      'alter table "Vet" add code serial, add boss int references "Vet"',
      'update "Vet" set boss = 1 where id > 1',
    ],
  ],
  [
    "an extension comes and goes",
    ["create extension hstore", "drop extension citext cascade"],
    "create extension citext; create table t (id int primary key, mail citext unique); insert into t values (1, 'A@b')",
  ],
  [
    "a materialized view, an aggregate and a composite type",
    ["drop schema public cascade"],
    `create type pair as (a int, b text); create table t (id int primary key, p pair, ps pair[]); insert into t values (1, (1, 'x'), array[(null, null)::pair]), (2, (null, null), null);
    create function glue(text, text) returns text language sql immutable return $1 || $2; create aggregate glued(text) (sfunc = glue, stype = text, initcond = '');
    create materialized view m as select glued(id::text order by id) from t; create unique index on m (glued); create statistics s on id, (id + 1) from t; create publication pub for table t`,
  ],
  [
    "rows and schema in one transaction",
    [
      "begin",
      "delete from visit where vet = 1",
      "alter table visit add due date",
      "update visit set due = '2031-01-01'",
      "savepoint s",
      "drop table visit cascade",
      "rollback to s",
      "alter table visit alter due set not null",
      "alter table visit rename to appointment",
      "delete from appointment where vet = 2",
      "commit",
    ],
  ],
  [
    "a block that adds and fills a column",
    ["do $$ begin alter table visit add double int; update visit set double = minutes * 2; end $$"],
  ],
  [
    "a block that moves a column's values and drops it",
    [
      'do $$ begin alter table "Vet" add cents int; update "Vet" set cents = fee * 100; alter table "Vet" drop fee; end $$',
    ],
  ],
  [
    "a block that deletes rows and reshapes their table",
    ["do $$ begin delete from visit where vet = 1; alter table visit drop notes; end $$"],
  ],
  [
    "a block that drops a child and deletes from its parent",
    ['do $$ begin drop table visit cascade; delete from "Vet" where id < 3; end $$'],
  ],
  [
    "a function that drops every table",
    ["select wipe()"],
    `${CLINIC}; create function wipe() returns void language plpgsql as $$ declare t text; begin
    for t in select tablename from pg_tables where schemaname = 'public' loop execute format('drop table if exists %I cascade', t); end loop; end $$`,
  ],
  [
    "a fixture loader switches triggers off",
    [
      "alter table visit disable trigger all",
      "insert into visit (vet, notes) values (1, ' padded ')",
      "delete from visit where vet = 2",
      "alter table visit enable trigger all",
      "delete from visit where vet = 3",
    ],
  ],
  [
    "triggers switched off within a block",
    [
      "do $$ begin alter table visit disable trigger all; delete from visit where vet = 2; alter table visit enable trigger all; end $$",
    ],
  ],
  [
    "a table rebuilt by copy and rename",
    [
      "begin",
      "create table visit_new as select id, vet from visit",
      "drop table visit cascade",
      "alter table visit_new rename to visit",
      "commit",
      "delete from visit where vet = 1",
    ],
  ],
  ["drop a partitioned table", ["drop table reading"], READINGS],
  [
    "detach and drop partitions",
    ["alter table reading detach partition reading_early", "drop table reading_late"],
    READINGS,
  ],
  [
    "make and attach partitions",
    [
      "create table reading_next partition of reading for values from (20) to (30)",
      "create table loose (like reading including constraints)",
      "insert into loose values (35, 1, 1, 'x')",
      "alter table reading attach partition loose for values from (30) to (40)",
    ],
    READINGS,
  ],
  [
    "columns, indexes and constraints of a partitioned table",
    [
      "alter table reading drop unit",
      "alter table reading alter value type int",
      "alter table reading add note text not null default ''",
      "drop index reading_value_idx",
      "alter table reading drop constraint reading_sensor_fkey, drop constraint reading_value_check",
      "drop trigger noop on reading",
      "alter table reading rename value to level",
    ],
    READINGS,
  ],
  ["drop a family of tables", ["drop table animal cascade"], FAMILY],
  [
    "a column of a family of tables",
    ["alter table animal drop tag", "alter table animal alter legs type smallint"],
    FAMILY,
  ],
  ["columns of a table without a key", ["alter table tally drop b", "alter table tally alter c type int"], KEYLESS],
  [
    "awkward names",
    [
      'alter table "a ""b"".c" drop "100%s"',
      'alter table "a ""b"".c" alter "it\'s" type int',
      'drop table "a ""b"".c"',
    ],
    `create table "a ""b"".c" (t int primary key, "100%s" text, "it's" numeric, cells text); insert into "a ""b"".c" values (1, E'a\\\\"b', 1.5, '{}')`,
  ],
  [
    "a block with row changes on both sides of its DDL",
    [
      `do $$ begin update "Vet" set fee = 1 where id < 3; delete from visit where id < 103; alter table "Vet" drop phone;
    insert into "Vet" (name) values ('new'); alter table "Vet" alter fee type int; update "Vet" set fee = 0 where id = 4; end $$`,
    ],
  ],
  [
    "drop a domain that is stored in an array",
    ["drop domain d cascade"],
    "create domain d as int; create table t (id int primary key, ds d); alter domain d add check (value > 0); alter table t alter ds type d[] using array[ds]; insert into t values (1, '{1}')",
  ],
  [
    "move an extension",
    ["alter extension hstore set schema tools"],
    "create schema tools; create extension hstore; create table t (h hstore)",
  ],
  [
    "constraints that take over an index",
    [
      "create unique index concurrently by_minutes on visit (minutes)",
      "alter table visit add constraint one_each unique using index by_minutes",
      'create unique index by_phone on "Vet" (phone)',
      'alter table "Vet" add unique using index by_phone',
    ],
  ],
  [
    "a deferred trigger that is pending across a change of schema",
    ["insert into sale values (1); alter table spare add note text"],
    `create table sale (id int); create table late (id int); create table spare (id int);
     create function note() returns trigger language plpgsql as $$ begin insert into late values (new.id); return null; end $$;
     create constraint trigger note after insert on sale initially deferred for each row execute function note()`,
  ],
];

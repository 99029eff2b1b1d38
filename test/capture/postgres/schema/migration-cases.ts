import type { Case } from "./cases.ts";

export const JOBS = `
  create type stage as enum ('queued', 'done');
  create table job (id serial primary key, stage stage not null default 'queued', past stage[], note text);
  insert into job (stage, past) values ('queued', null), ('done', '{queued}');`;

/** All that can rest on an enum. */
const BUSY_JOBS = `${JOBS}
  create domain open_stage as stage check (value <> 'done') default 'queued';
  create type step as (stage stage, at int); comment on column step.at is 'Seconds';
  create table meaning (stage stage primary key, said text);
  create table trail (job int references job, stage stage references meaning, open open_stage, step step) partition by list (job);
  create table trail_rest partition of trail default;
  create index on trail (stage);
  create index waiting on job (id) where stage = 'queued';
  alter table job add check (stage <> 'done' or past is not null), enable row level security;
  create policy open on job using (stage <> 'done');
  create function is_done(stage) returns boolean language sql immutable return $1 = 'done';
  create view backlog as select id, stage from job where not is_done(stage);
  create view backlog_size as select count(*) from backlog;
  create function noop() returns trigger language plpgsql as 'begin return null; end';
  create trigger noop after update of stage on job for each row when (new.stage = 'done') execute function noop();
  comment on type stage is 'Where it is'; comment on column backlog.id is 'Its job'; grant select on backlog to public;
  revoke execute on function is_done from public;
  insert into meaning values ('queued', 'waits'); insert into trail values (1, 'queued', default, ('done', 3));
  create materialized view tally as select stage, count(*) from job group by 1; create unique index on tally (stage);`;

export const SALES = `
  create table sale (id serial primary key, n int);
  insert into sale (n) values (1), (2);
  create materialized view total as select 1 as id, sum(n) from sale; create unique index on total (id);
  create materialized view doubled as select sum * 2 as sum, repeat('x', 9) as long from total;
  create materialized view unfilled as select count(*) from sale with no data;`;

const REFRESHING_SALES = `${SALES}
  create function refresh() returns trigger language plpgsql as $$ begin
    refresh materialized view concurrently total; refresh materialized view doubled; return null; end $$;
  create trigger refresh after insert or update or delete on sale execute function refresh();`;

const VISITS = `
  create table visit (id int, day int, primary key (id, day)) partition by range (day);
  create table visit_b partition of visit for values from (10) to (20);
  create table click (id int primary key, visit int, day int, foreign key (visit, day) references visit);
  create table visit_a partition of visit for values from (0) to (10);
  insert into visit values (1, 1), (2, 11); insert into click values (1, 2, 11);`;

const METERS = `
  create table meter (k int not null, v int) partition by list (k);
  create table meter_1 partition of meter for values in (1); create table meter_2 partition of meter for values in (2);
  insert into meter values (1, 1), (2, 2);`;

export const TEAMS = `
  create table team (id int primary key, rank int unique deferrable initially deferred, updated_at timestamptz);
  create table player (id int primary key, team int references team deferrable initially deferred);
  create function touch() returns trigger language plpgsql as 'begin new.updated_at = now(); return new; end';
  create trigger touch before update on team for each row execute function touch();
  insert into team values (1, 1), (2, 2); insert into player values (1, 1);`;

const inOne = (...queries: string[]) => ["begin", ...queries, "commit"];

export const MIGRATIONS: Case[] = [
  [
    "labels of an enum on which much rests",
    [
      ...inOne(
        "alter type stage add value 'held' before 'done'",
        "alter type stage add value 'it''s \\ over' after 'done'",
      ),
      "alter type stage add value if not exists 'held'",
      "update job set stage = 'held', past = '{held,done}' where id = 1",
      "alter table job alter stage set default 'held'",
      "create index on job (id) where stage = 'held'",
      "refresh materialized view tally",
      "alter type stage rename value 'queued' to 'new'",
    ],
    BUSY_JOBS,
  ],
  [
    "labels of the run's own enum, and Prisma's way to take one out",
    [
      "create type plan as enum ('free')",
      "alter type plan add value 'team' before 'free'",
      "alter table job add plan plan default 'team'",
      "delete from job where id = 1",
      "alter type stage add value 'lost'",
      ...inOne(
        "create type stage_new as enum ('done', 'lost', 'queued')",
        "alter table job alter stage drop default",
        "alter table job alter stage type stage_new using stage::text::stage_new, alter past type stage_new[] using past::text::stage_new[]",
        "alter type stage rename to stage_old",
        "alter type stage_new rename to stage",
        "drop type stage_old",
      ),
      "do $$ begin alter type stage add value 'late'; alter type stage rename value 'lost' to 'gone'; end $$",
    ],
    JOBS,
  ],
  [
    "materialized views are refreshed, filled, emptied and dropped while stale",
    [
      "insert into sale (n) values (5)",
      "refresh materialized view concurrently total",
      "refresh materialized view doubled",
      "refresh materialized view unfilled",
      "alter materialized view total rename to sum",
      "refresh materialized view doubled with no data",
      "create materialized view brief as table sale",
      "delete from sale where id = 1",
      "drop materialized view brief",
      "refresh materialized view sum",
      "refresh materialized view unfilled",
    ],
    SALES,
  ],
  [
    "a trigger refreshes materialized views",
    [
      "insert into sale (n) values (5)",
      ...inOne("update sale set n = 9 where id = 1", "create table other ()", "delete from sale where id = 2"),
    ],
    REFRESHING_SALES,
  ],
  [
    "attributes of composite types",
    [
      "alter type spec alter attribute priority type smallint",
      "alter type spec drop attribute queue",
      "alter type spec add attribute key text, drop attribute flags",
      "alter type spec rename attribute priority to rank",
      "delete from parcel where id = 1",
      "alter type size drop attribute height",
      "alter type size add attribute depth int",
    ],
    `create type spec as (queue text collate "C", priority int, flags text[]); comment on column spec.priority is 'Low first';
     create function enqueue(spec[]) returns int language sql as 'select 1';
     create type size as (width int, height int); create table parcel (id int primary key, size size);
     insert into parcel values (1, (2, 3)), (2, null)`,
  ],
  [
    "partitions of a table that a foreign key refers to",
    [
      "create table visit_c partition of visit for values from (20) to (30)",
      "insert into visit values (3, 21); insert into click values (2, 3, 21)",
      "create table loose (id int not null, day int not null)",
      "alter table visit attach partition loose for values from (30) to (40)",
      "alter table visit detach partition visit_a",
      "drop table visit_a",
      "alter table click drop constraint click_visit_day_fkey",
    ],
    VISITS,
  ],
  [
    "indexes and keys are built partition by partition",
    [
      "create index by_v on only meter (v)",
      "create index by_v1 on meter_1 (v)",
      "alter index by_v attach partition by_v1",
      "drop index by_v",
      "alter table only meter add primary key (k)",
      "alter table only meter_1 add primary key (k); alter table only meter_2 add primary key (k)",
      "alter index meter_pkey attach partition meter_1_pkey; alter index meter_pkey attach partition meter_2_pkey",
      "create index on meter_1 (k, v); create index on meter (k, v)",
    ],
    METERS,
  ],
  [
    "deferred keys are broken across changes of schema",
    [
      ...inOne(
        "insert into player values (2, 7)",
        "create table venue (id int)",
        "alter table team add city text",
        "insert into team values (7, 7, null, 'Rome')",
      ),
      ...inOne("delete from team where id = 1", "comment on table venue is 'Where'", "delete from player where id = 1"),
      ...inOne(
        "update team set rank = 7 where id = 2",
        "create index on venue (id)",
        "update team set rank = 2 where id = 7",
      ),
    ],
    TEAMS,
  ],
  [
    "deferred keys are pending, as Django leaves them",
    inOne(
      "create table coach (id int primary key, team int)",
      "alter table coach add constraint coached foreign key (team) references team deferrable initially deferred",
      "insert into coach values (1, 8); insert into player values (2, 2)",
      "create table venue (id int primary key)",
      "insert into team values (8, 8)",
      "set constraints coached immediate",
      "alter table coach add venue int constraint based references venue deferrable initially deferred; set constraints based immediate",
      "create index on coach (venue)",
    ),
    TEAMS,
  ],
  [
    "a view that others depend on gains a column",
    ["create or replace view brief as select id, stage, note from job", "create view notes as select note from brief"],
    `${JOBS} create view brief as select id, stage from job; comment on column brief.id is 'Its job'; grant select on brief to public;
     create view ids as select id from brief; create materialized view counted as select count(*) from ids;
     create function first() returns brief language sql as 'select * from brief limit 1'`,
  ],
  [
    "a generated column becomes plain, and an index gets a statistics target",
    [
      "alter table box alter area drop expression",
      "update box set area = 0 where side = 2",
      "alter index by_sum alter 1 set statistics 50",
    ],
    `create table box (side int primary key, area int not null generated always as (side * side) stored, label text);
     create index by_sum on box ((side + 1)); insert into box values (2), (3)`,
  ],
  [
    "a function's parameter gains a name and a default",
    ["create or replace function twice(n int default 1) returns int language sql as 'select n + n'"],
    `create function twice(int) returns int language sql as 'select $1 * 2'; comment on function twice is 'Doubles';
     revoke all on function twice from public; create view four as select twice(2)`,
  ],
  [
    "a foreign key is dropped under forced row security",
    ["alter table note drop constraint note_tenant_fkey"],
    `create table tenant (id int primary key); create table note (tenant int references tenant);
     insert into tenant values (1); insert into note values (1);
     alter table tenant enable row level security, force row level security;
     alter table note enable row level security, force row level security`,
  ],
  [
    "collations, casts, operators and text search objects",
    [
      "alter text search configuration prose alter mapping for word with simple",
      "alter text search configuration prose drop mapping for email",
      "alter collation plain rename to bytes",
      "drop text search dictionary stems cascade",
      "drop collation bytes; drop cast (pair as int); drop operator === (int, int)",
      'create collation fresh from "C"',
    ],
    `create collation plain (locale = 'C'); comment on collation plain is 'By bytes';
     create type pair as (a int); create function first(pair) returns int language sql as 'select $1.a';
     create cast (pair as int) with function first as assignment;
     create operator === (function = int4eq, leftarg = int, rightarg = int, commutator = ===, restrict = eqsel);
     create text search dictionary stems (template = snowball, language = english);
     create text search configuration prose (copy = simple); alter text search configuration prose alter mapping for word with stems, simple`,
  ],
  [
    "a type whose undo alone rewrites the table, beside a column that was added with a default",
    ["alter table caller alter phone type text"],
    `create table caller (id int primary key, phone varchar(15)); insert into caller values (1, '555'), (2, null);
     alter table caller add tries smallint default 0 check (tries >= 0)`,
  ],
];

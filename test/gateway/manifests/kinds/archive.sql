create extension citext;
create schema "Odd ""one""";
create type mood as enum ('sad', 'glad');
alter type mood add value 'fine' before 'glad';
create domain price as numeric check (value between 0 and 1000 and value <> 13);
create table people (
  id serial primary key, gone int, email citext unique, feels mood default 'glad', t float8, doc json,
  state varchar(10) check (state in ('new', 'old')), twice int generated always as (id * 2) stored);
alter table people drop column gone;
insert into people (email, t, doc, state) values ('A@b.c', 0.1, '{"b": 1,  "a": 2}', 'new'), ('d@e.f', 'NaN', null, 'old');
create table "Odd ""one""".events (id int generated always as identity, at date, who int references people, cost price)
  partition by range (at);
create table "Odd ""one""".rest partition of "Odd ""one""".events default;
insert into "Odd ""one""".events (at, who, cost) values ('2020-02-29', 1, 9.50);
create table twins (n int);
insert into twins values (1), (1);
create index on people (lower(email)) where state in ('new');
create statistics people_stats on id, state from people;
create view glad as select id from people where state in ('new', 'old');
create materialized view counted as select count(*) from twins;
create function touch() returns trigger language plpgsql as $$ begin return new; end $$;
create trigger touch before update on people for each row execute function touch();
alter table people enable row level security;
create policy own on people using (id > 0);
comment on column people.email is 'private';
grant select on people to public;
grant select on twins to public;
revoke select on twins from public;
alter default privileges grant select on tables to public;
select lo_from_bytea(70001, 'a large object');
create temporary table fleeting (n int);
create table spread (id int primary key) partition by hash (id);
create table spread_all partition of spread for values with (modulus 1, remainder 0);
create foreign data wrapper nowhere options (z '1', a '2');
create server nobody foreign data wrapper nowhere;
create user mapping for public server nobody options (user 'x', password 'y');

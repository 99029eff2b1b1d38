import { afterAll, beforeAll, expect, test } from "vitest";
import { connect, effects, verdict, type Connection } from "./connect.ts";

const SETUP = `
create table customer (id int primary key, name text);
create table payment (id int primary key, customer_id int references customer on delete cascade, note text);
create table refund (payment_id int references payment);
create table "Odd ""Name""" (id int);
create table log (at int) partition by range (at);
create table log_a partition of log for values from (0) to (10);
create view recent as select id as number from payment where id > 100;
create temp table scratch (id int);
create function wipe() returns void language plpgsql as $$ begin truncate refund; end $$;
create function clear() returns void language sql as 'delete from refund';
create table watched (id int);
create function tidy() returns trigger language plpgsql as $$
  begin delete from refund; truncate log_a; return null; end $$;
create trigger tidy after insert on watched execute function tidy();
`;

let db: Connection;
beforeAll(async () => {
  db = await connect(SETUP);
});
afterAll(() => db[Symbol.asyncDispose]());

test.each([
  [
    "select * from payment p join customer on true for update of p",
    ["select public.customer", "select public.payment"],
  ],
  ["select * from recent", ["select public.payment", "select public.recent"]],
  ["copy payment to stdout", ["select public.payment"]],
  ["copy payment from stdin", ["insert public.payment"]],
  ['/* tidy */ DeLeTe FROM "Odd ""Name"""', ['delete public.Odd "Name" noWhere']],
  ['delete from U&"p\\0061yment"', ["delete public.payment noWhere"]],
  ["with x as (delete from payment) select 1", ["delete public.payment noWhere"]],
  ["with payment as (select 1) delete from payment", ["delete public.payment noWhere"]],
  ["delete from payment where id = 1 returning *", ["delete public.payment", "select public.payment"]],
  [
    "update payment set note = (select name from customer where id = 1)",
    ["select public.customer", "update public.payment noWhere"],
  ],
  [
    "insert into payment values (1) on conflict (id) do update set note = ''",
    ["insert public.payment", "update public.payment"],
  ],
  ["merge into payment using (select) s on true when matched then delete", ["delete public.payment noWhere"]],
  ["merge into payment using (select) s on true when matched and id = 1 then delete", ["delete public.payment"]],
  ["explain analyze delete from payment", ["delete public.payment noWhere"]],
  ["explain delete from payment", []],
  ["delete from recent", ["delete public.payment noWhere"]],
  ["delete from scratch", ["delete pg_temp.scratch noWhere exempt"]],
  ["delete from absent", ["delete ?.absent noWhere exempt"]],
  ["truncate customer", ["truncate public.customer"]],
  ["truncate customer cascade", ["truncate public.customer", "truncate public.payment", "truncate public.refund"]],
  ["truncate log", ["truncate public.log", "truncate public.log_a"]],
  ["select wipe()", ["truncate public.refund"]],
  ["select clear()", ["delete public.refund noWhere"]],
  ["insert into watched values (1)", ["insert public.watched", "truncate public.log_a"]],
  ["do $$ begin delete from payment; end $$", ["delete public.payment noWhere"]],
  [
    "do $$ begin create temp table payment (id int); delete from payment; end $$",
    ["create pg_temp.payment exempt", "delete public.payment noWhere exempt"],
  ],
  [
    "do $$ begin if false then create temp table payment (id int); end if; delete from payment; end $$",
    ["create pg_temp.payment exempt", "delete public.payment noWhere"],
  ],
])("%s", async (sql, expected) => expect(effects(await db.classify(sql))).toEqual(expected));

test("an effect names its table's parents, and the view that was written through", async () => {
  expect((await db.classify("delete from log_a")).effects).toMatchObject([
    { parents: [{ schema: "public", name: "log" }] },
  ]);
  expect((await db.classify("delete from recent")).effects).toMatchObject([{ parents: [{ name: "recent" }] }]);
});

const lacksWhere = async (condition: string) =>
  (await db.classify(`update payment p set note = '' from customer c where ${condition}`)).effects.some(
    (effect) => effect.noWhere,
  );

test.each([
  "true",
  "'t'",
  "1=1",
  "2 > 1",
  "'a' = 'a'",
  "1 + 1 = 2",
  "not false",
  "null is null",
  "1 in (1, 2)",
  "note = note",
  "p.note = note",
  "p.id >= p.id",
  "p.id::text = p.id::text",
  "note is not distinct from note",
  "note = 'x' or true",
  "note = 'x' or length('a') = 1",
  "true and (1 = 1)",
  "(1 = 1) is true",
  "note is null or note is not null",
  "note = 'x' or note <> 'x'",
  "note like '%'",
  "exists (select 1)",
  "now() > '2000-01-01'",
  "$1 = $1",
])("`where %s` is no condition", async (condition) => expect(await lacksWhere(condition)).toBe(true));

test.each([
  "p.id = 1",
  "p.id > 0",
  "p.id = $1",
  "p.id = c.id",
  "c.id = p.customer_id",
  "1 = 1 and p.id = 1",
  "$1::int is null or p.id = $1",
  "false",
  "1 = 0",
  "null",
  "not true",
  "'a' = 'b'",
  "1 = 0 or p.id = 2",
  "p.id <> p.id",
  "note is not null",
  "note like 'a%'",
  "random() < 0.5",
  "exists (select from refund where payment_id = p.id)",
  "current of c",
])("`where %s` is a condition", async (condition) => expect(await lacksWhere(condition)).toBe(false));

const block = (code: string) => `do $$ declare name text := current_user; n int := 1; ${code}; end $$`;

test.each([
  ["begin execute 'delete from ' || 'payment where id < 10'", "write", ["delete public.payment"]],
  ["begin execute concat('truncate ', quote_ident('refund'))", "write", ["truncate public.refund"]],
  ["q text := 'delete from payment'; begin execute q", "write", ["delete public.payment noWhere"]],
  ["q text; begin q := format('delete from %I', 'payment'); execute q", "write", ["delete public.payment noWhere"]],
  ["begin execute 'delete from payment where id = ' || n", "write", ["delete public.payment"]],
  ["begin execute format('delete from payment where note = %L', name)", "write", ["delete public.payment"]],
  ["begin execute 'delete from payment where note = ' || quote_literal(name)", "write", ["delete public.payment"]],
  ["begin execute format('delete from payment where %I = %2$L', name, n)", "write", ["delete public.payment"]],
  ["begin execute format('delete from payment where %I = %I', name, name || 'x')", "write", ["delete public.payment"]],
  ["begin execute 'delete from payment where id = $1' using n", "write", ["delete public.payment"]],
  ["begin execute 'delete from ' || name", "write", ["delete table named at run time noWhere"]],
  ["begin for i in 1..3 loop execute 'truncate log_' || i; end loop", "write", ["truncate table named at run time"]],
  [
    "begin execute format('drop table if exists %I cascade', name)",
    "write uncaptured",
    ["drop table named at run time dropsData"],
  ],
  [
    "begin execute format('delete from belay.%I where id = 1', name)",
    "write forbidden",
    ["delete table named at run time"],
  ],
  ["begin execute format('truncate %I', 'order')", "write", ["truncate ?.order exempt"]],
  ["q varchar(99) := 'truncate refund'; begin execute q", "write", ["truncate public.refund"]],
  ["begin execute name", "write unknown", []],
  ["begin execute 'delete from payment where ' || name", "write unknown", ["delete public.payment"]],
  ["begin execute 'delete from payment where note = ''' || name || ''''", "write unknown", ["delete public.payment"]],
  ["begin execute format('select ''%I''', name)", "write unknown", []],
  ["begin execute format('select %I()', name)", "write unknown", []],
  ["begin execute format('do %L', name)", "write unknown", []],
  ["q text := 'select 1'; begin q := q || name; execute q", "write unknown", []],
  ["q text := 'select 1'; begin select name into q; execute q", "write unknown", []],
  ["q text := 'select 1'; begin declare q text := name; begin execute q; end", "write unknown", []],
  ["r record; begin for r in execute name loop end loop", "write unknown", []],
  ["c refcursor; begin open c for execute name", "write unknown", []],
])("dynamic SQL: %s", async (code, expectedVerdict, expectedEffects) => {
  const classification = await db.classify(block(code));
  expect([verdict(classification), effects(classification)]).toEqual([expectedVerdict, expectedEffects]);
});

test.each([
  "r payment%rowtype; begin r.id := 1; select 1 into r.id",
  "a public.mood; b app.kind[]; begin select 1, 2 into a, b",
  "p text; begin select p.note, 1 into p, n from (select '' as note) p",
  "a payment.id%type; begin for a, n in select 1, 2 loop exit when a > 1; end loop",
  "c cursor (k int) for select k; begin for r in c(1) loop n := r.k; end loop",
  "c no scroll cursor for select 1; begin open c; fetch c into n; close c",
  "a int[] := '{}'; begin a[(n = 1)::int] = 2; foreach n in array a loop continue; end loop",
  "begin case n when 1, 2 then null; else raise notice 'é %', n using hint = name; end case",
  "begin <<nested>> declare é constant numeric(5, 2) not null default 1; begin n := nested.é; end",
  "begin assert n > 0, 'x'; exception when others or sqlstate '22012' then get stacked diagnostics name = message_text",
  "begin n := count(*) from (select 1) x -- a comment\n",
])("ordinary PL/pgSQL is understood: %s", async (code) =>
  expect(verdict(await db.classify(block(code)))).toBe("write"),
);

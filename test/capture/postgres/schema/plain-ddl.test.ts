import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { application } from "../undo/scene.ts";
import { STRICT } from "./cases.ts";
import { sharedGateway } from "./shared-gateway.ts";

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
    "create function idle() returns trigger language plpgsql as 'begin return null; end'",
    "create or replace trigger idle after insert on orders execute function idle()",
    "create or replace trigger idle after update on orders execute function idle()",
    "alter table team enable row level security",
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

test("a trigger that someone makes just before OR REPLACE would make it is not lost", async () => {
  await using shop = await startGateway(
    `${SHOP}; create function idle() returns trigger language plpgsql as 'begin return null; end'`,
    STRICT,
  );
  const other = await application(shop);
  await other.query("begin; create trigger idle after insert on orders execute function idle()");
  const refusal = shop.agent
    .query("create or replace trigger idle after update on orders execute function idle()")
    .then(() => "none", String);
  await expect
    .poll(() =>
      shop.direct.query("select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"),
    )
    .toHaveLength(1);
  await other.query("commit");
  expect(await refusal).toContain("someone else changed orders at the same time");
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

const LIBRARY = `
  create table author (id int primary key, name text not null default '?', born int check (born > 0));
  create table book (id int primary key, author int references author, title text, unique (title));
  create index by_author on book (author);
  comment on index by_author is 'for the join';
  create view titles as select title from book;
  create view short_titles as select title from titles where length(title) < 9;
  grant select on short_titles to pg_monitor;
  create function stamp() returns trigger language plpgsql as 'begin return new; end';
  create trigger stamp before update on book for each row execute function stamp();
  create table log (at int check (at > 0)); create table old_log () inherits (log);
  insert into author values (1, 'Ada', 1815); insert into book values (1, 1, 'Notes')`;

const ALTERATIONS = [
  "alter table book drop constraint book_author_fkey, drop constraint book_title_key",
  "alter table author drop constraint author_pkey cascade",
  "drop index by_author",
  "drop index if exists no_such",
  "alter table author alter name drop not null, alter name drop default",
  "alter table author alter born set not null, alter born set default 1900",
  "alter table author alter name set default 'anonymous'",
  "comment on column book.title is 'as printed'",
  "comment on table book is 'one for each edition'",
  "drop trigger stamp on book",
  "create or replace function stamp() returns trigger language plpgsql as 'begin return old; end'",
  "create or replace function shelf() returns int language sql as 'select 1'",
  "drop view titles cascade",
  "create view titles as select id, title from book",
];

test("statements that name all that they alter are one step", async () => {
  await using shop = await startGateway(LIBRARY, STRICT);
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query(ALTERATIONS.join(";"));
  expect(await stepsOf(shop)).toBe(1);
  expect(await shop.actions()).toMatchObject([{ band: "automatic" }]);
  await expectRoundTrip(shop, before);
});

test("renamed columns are one step, until a name comes again", async () => {
  await using shop = await startGateway(
    `${LIBRARY}; alter table author add age int generated always as (2000 - born) stored`,
    STRICT,
  );
  const before = await wholeDatabase(shop.direct);
  const rename = (table, from, to) => `alter table ${table} rename column ${from} to ${to};`;
  await shop.agent.query(rename("book", "id", "n") + rename("author", "id", "n") + rename("book", "title", "t"));
  expect(await stepsOf(shop)).toBe(1);
  await shop.agent.query(
    rename("author", "born", "x") +
      rename("author", "age", "years") +
      rename("author", "name", "born") +
      rename("author", "x", "name") +
      rename("book", "author", "writer") +
      "drop index by_author; alter view titles rename title to name",
  );
  await expectRoundTrip(shop, before);
});

test("SET NOT NULL scans its table once", async () => {
  await using shop = await startGateway(LIBRARY, STRICT);
  await shop.agent.query("begin");
  const scans = async () =>
    Number((await shop.agent.query("select pg_stat_get_xact_numscans('book'::regclass) n")).rows[0].n);
  const earlier = await scans();
  await shop.agent.query("alter table book alter author set not null");
  expect((await scans()) - earlier).toBe(1);
});

test("any order of plain statements, and of some that only look plain, is taken back", async () => {
  await using shop = await startGateway(LIBRARY, STRICT);
  const before = await wholeDatabase(shop.direct);
  const others = [
    "alter table log drop constraint log_at_check",
    "alter table log alter at set default 1",
    "alter table book add column pages int default 1",
    "alter table book alter pages drop default",
    "create index by_title on book (title)",
    "drop index by_title",
    "drop view if exists short_titles",
    "comment on column titles.title is 'of a view'",
  ];
  for (const statements of fc.sample(fc.shuffledSubarray([...ALTERATIONS, ...others], { minLength: 12 }), {
    seed: 7,
    numRuns: 4,
  })) {
    const accepted: string[] = [];
    await shop.direct.query("begin");
    for (const sql of statements) {
      await shop.direct.query(`savepoint s; ${sql}`).then(
        () => accepted.push(sql),
        () => shop.direct.query("rollback to s"),
      );
    }
    await shop.direct.query("rollback");
    const run = await shop.newRun();
    await run.agent.query(accepted.join(";"));
    expect((await run.undo({ exact: true })).conflicts, accepted.join(";")).toEqual([]);
    expect(await wholeDatabase(shop.direct), accepted.join(";")).toEqual(before);
  }
});

describe("while a plain statement waits for a lock", () => {
  const startWith = sharedGateway();

  /** The other session holds `book`, and does `work` once the agent waits for it. */
  async function meanwhile(sql, work) {
    const shop = await startWith(`${LIBRARY}; create function stamp(int) returns int language sql as 'select 1'`);
    const other = await application(shop);
    await other.query("begin; lock book");
    const outcome = shop.agent.query(sql).then(
      () => "done",
      ({ message }) => message,
    );
    const waiting = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    await expect.poll(() => shop.direct.query(waiting)).toHaveLength(1);
    await other.query(`${work}; commit`);
    const value = async (expression) => (await shop.direct.query(`select ${expression} as value`))[0].value;
    return { outcome: await outcome, undo: () => shop.undo({ exact: true }), value };
  }

  test("an index that someone makes anew is the one that comes back", async () => {
    const shop = await meanwhile(
      "drop index by_author",
      "drop index by_author; create index by_author on book (author, id)",
    );
    await shop.undo();
    expect(await shop.value("pg_get_indexdef('by_author'::regclass)")).toContain("(author, id)");
  });

  test("someone's change to another function of the same name is left alone", async () => {
    const shop = await meanwhile(
      "create or replace function stamp() returns trigger language plpgsql as 'begin return old; end'; drop index by_author",
      "create or replace function stamp(int) returns int language sql as 'select 2'",
    );
    expect(shop.outcome).toBe("done");
    expect((await shop.undo()).conflicts).toEqual([]);
    expect(await shop.value("stamp(0)")).toBe(2);
  });

  test.for(["select", "select (born)"])("someone's grant of %s is not taken for the run's", async (right, { skip }) => {
    const [{ major }] = await (
      await startWith("")
    ).direct.query("select current_setting('server_version_num')::int / 10000 as major");
    skip(major >= 18, "from Postgres 18 on, a grant waits for the table's lock");
    const shop = await meanwhile(
      "alter table author alter name drop default; drop index by_author",
      `grant ${right} on author to pg_monitor`,
    );
    expect(shop.outcome).toMatch(/changed (the rights on|columns of) public.author/);
  });
});

test("a table that was made a moment ago can be altered and written in one transaction", async () => {
  await using shop = await startGateway("", STRICT);
  await shop.asOwner("create table stock (id int primary key, n int check (n > 0)); insert into stock values (1, 1)");
  await shop.agent.query("alter table stock drop constraint stock_n_check; update stock set n = 0 where id = 1");
  expect((await shop.undo()).conflicts).toEqual([]);
  expect(await shop.direct.query("table stock")).toEqual([{ id: 1, n: 1 }]);
});

import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { sharedGateway } from "./shared-gateway.ts";

const SHELF = `
  create table book (id int primary key, title text default 'untitled', price numeric(6,2), pages int);
  create table loan (id int primary key, book int references book);
  create type spot as (shelf int);
  create table log (day int, at spot) partition by range (day);
  create table log_a partition of log for values from (0) to (10);
  create table loose (day int, at spot);
  create table tally (what text, n numeric);
  create function shelf() returns text language sql as 'select ''A''';
  insert into book values (1, 'Emma', 9.50, 400), (2, 'Kim', 7.00, 300);
  insert into loan values (1, 1);
  insert into tally values ('in', 1.5), ('out', 2.5);`;

const startWith = sharedGateway();

test.for([
  ["rows in a new table", "create table fresh (id int)", "insert into fresh values (1)", "in-use"],
  ["an edit to a copied table", "create table copy as select * from book", "update copy set pages = 1", "in-use"],
  ["an index on a new table", "create table fresh (id int)", "create index on fresh (id)", "in-use"],
  ["a column in a new table", "create table fresh (id int)", "alter table fresh add note text", "in-use"],
  ["a view on a new table", "create table fresh (id int)", "create view seen as table fresh", "in-use"],
  ["a table in a new schema", "create schema lab", "create table lab.theirs (id int)", "in-use"],
  ["a value in a new column", "alter table book add isbn text", "update book set isbn = 'x' where id = 1", "in-use"],
  ["a value over a generated one", "alter table book add n serial", "update book set n = 99 where id = 1", "in-use"],
  ["an index on a new column", "alter table book add isbn text", "create index on book (isbn)", "in-use"],
  ["a dropped table's name", "drop table loan", "create table loan (theirs text)", "name-taken"],
  ["a dropped column's name", "alter table book drop pages", "alter table book add pages text", "name-taken"],
  ["a renamed table's old name", "alter table loan rename to lent", "create table loan (id int)", "name-taken"],
  ["the parent of a dropped table's row", "drop table loan", "delete from book where id = 1", "in-use"],
  [
    "a row that breaks a dropped constraint",
    "alter table loan drop constraint loan_book_fkey",
    "insert into loan values (2, 9)",
    "in-use",
  ],
  [
    "a function replaced again",
    "create or replace function shelf() returns text language sql as 'select ''B'''",
    "create or replace function shelf() returns text language sql as 'select ''C'''",
    "object-changed",
  ],
  [
    "a new key on a row that lost a column",
    "alter table book drop title",
    "update book set id = 20 where id = 2",
    "in-use",
  ],
  [
    "a new column's value in a later partition",
    "alter table log add note text",
    "create table log_b partition of log default; insert into log values (12, null, 'real')",
    "in-use",
  ],
  [
    "a value in a new attribute",
    "alter type spot add attribute height int",
    "insert into log values (1, (1, 2))",
    "in-use",
  ],
  [
    "a row in an attached partition",
    "alter table log attach partition loose default",
    "insert into log values (12)",
    "in-use",
  ],
  [
    "a new row in converted units",
    "alter table book alter price type int using price * 100",
    "insert into book (id, price) values (3, 500)",
    "in-use",
  ],
  ["a converted value", "alter table book alter price type int", "update book set price = 12 where id = 1", "in-use"],
  [
    "a value that only the new type holds",
    "alter table book alter price type numeric",
    "update book set price = 7.005 where id = 2",
    "in-use",
  ],
  [
    "a keyless row that lost a column",
    "alter table tally drop n",
    "update tally set what = 'x' where what = 'in'",
    "in-use",
  ],
])("undo stops for %s, and changes nothing", async ([, agent, others, kind]) => {
  const shelf = await startWith(SHELF);
  await shelf.agent.query("delete from book where id = 0");
  await shelf.agent.query(String(agent));
  await shelf.asOwner(others);
  const mixed = await wholeDatabase(shelf.direct);

  expect((await shelf.planUndo()).conflicts.map((conflict) => conflict.kind)).toContain(kind);
  const result = await shelf.undo();
  expect(result).toMatchObject({ blocked: true, applied: false });
  expect(result.conflicts.map((conflict) => conflict.kind)).toContain(kind);
  expect(await wholeDatabase(shelf.direct)).toEqual(mixed);
});

test.for([
  [
    "a dropped column",
    "alter table book drop title",
    "update book set pages = 1 where id = 1; insert into book (id) values (3); delete from book where id = 2",
  ],
  [
    "a retyped column",
    "alter table book alter price type int",
    "update book set pages = 1 where id = 1; insert into book (id, price) values (3, 4)",
  ],
  [
    "an added column",
    "alter table book add stock int not null default 0",
    "insert into book (id) values (3); alter table book add theirs text",
  ],
  ["a new attribute", "alter type spot add attribute height int", "insert into log values (1)"],
  [
    "a column of a partitioned table",
    "alter table log add note text",
    "create table log_b partition of log default; insert into log values (12)",
  ],
  ["a truncated table", "truncate loan", "insert into loan values (2, 2)"],
  [
    "a dropped table",
    "drop table loan",
    "update book set title = 'Persuasion' where id = 1; create table theirs (id int)",
  ],
])("undoing %s leaves what the others alone would have left", async ([, agent, others]) => {
  const alone = await wholeDatabase((await startWith(`${SHELF}; ${others}`)).direct);
  const shelf = await startWith(SHELF);
  await shelf.agent.query(String(agent));
  await shelf.asOwner(others);

  expect((await shelf.planUndo()).conflicts).toEqual([]);
  expect((await shelf.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shelf.direct)).toEqual(alone);
});

test("skip leaves the table that others use, and a later undo takes that back too", async () => {
  const shelf = await startWith(SHELF);
  const before = await wholeDatabase(shelf.direct);
  await shelf.agent.query("delete from loan; create table fresh (id int); alter table book drop pages");
  await shelf.direct.query("insert into fresh values (1)");

  expect(await shelf.undo({ onConflict: "skip" })).toMatchObject({ applied: true, conflictCount: 1 });
  expect(await shelf.direct.query("select pages, fresh.id from loan join book on book.id = book, fresh")).toEqual([
    { pages: 400, id: 1 },
  ]);
  expect(await shelf.actions()).toMatchObject([{ status: "partly-undone" }]);

  await shelf.direct.query("delete from fresh");
  expect(await shelf.undo()).toMatchObject({ applied: true, schema: ["drop table if exists public.fresh;"] });
  expect(await shelf.actions()).toMatchObject([{ status: "undone" }]);
  expect(await wholeDatabase(shelf.direct)).toEqual(before);
});

test("overwrite drops the table that others use, and redo brings their rows back", async () => {
  const shelf = await startWith(SHELF);
  await shelf.agent.query("create table fresh (id int)");
  await shelf.direct.query("insert into fresh values (1)");

  await shelf.undo({ onConflict: "overwrite" });
  expect(await shelf.direct.query("select to_regclass('fresh') as name")).toEqual([{ name: null }]);
  await shelf.undo({ direction: "redo" });
  expect(await shelf.direct.query("table fresh")).toEqual([{ id: 1 }]);
});

test("an earlier run can still be undone once its table and column have come back", async () => {
  const shelf = await startWith(SHELF);
  const before = await wholeDatabase(shelf.direct);
  await shelf.agent.query("delete from book where id = 2; update book set title = 'x' where id = 1");
  const later = await shelf.newRun();
  await later.agent.query("alter table book drop title");
  await later.agent.query("drop table book cascade");

  await later.undo();
  expect((await shelf.undo()).conflicts).toEqual([]);
  expect(await wholeDatabase(shelf.direct)).toEqual(before);
});

test("a restarted sequence goes back to where it was, but never behind a value that was given out since", async () => {
  const shelf = await startWith("create sequence a; create sequence b; select setval('a', 500), setval('b', 500)");
  await shelf.agent.query("alter sequence a restart with 1; alter sequence b restart with 900");
  await shelf.direct.query("select nextval('a'), nextval('b')");

  await shelf.undo();
  expect(await shelf.direct.query("select nextval('a')::int as a, nextval('b')::int as b")).toEqual([
    { a: 501, b: 901 },
  ]);
});

test("a dry run shows the inverse, and says that a column comes back last", async () => {
  const shelf = await startWith(SHELF);
  await shelf.agent.query("alter table book drop title");

  const { schema, notes } = await shelf.planUndo();
  expect(schema).toEqual([
    "alter table public.book add column title text;",
    "alter table only public.book alter column title set default 'untitled'::text;",
    "-- put back the values of title in public.book",
  ]);
  expect(notes).toContain("public.book.title comes back as the last column of its table");
});

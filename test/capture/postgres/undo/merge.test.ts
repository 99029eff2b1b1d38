import { expect, test } from "vitest";
import { ACCOUNTS, expectBlocked, expectUndone, kinds, rows, sharingAfterWrites } from "./scene.ts";

const afterWrites = sharingAfterWrites();

const AGENT = [
  "delete from account where id = 1",
  "update account set plan = 'gone' where id = 2",
  "insert into account values (9, 'agent@shop', 'pro', 0)",
];

test("later edits to other rows and other columns stay, and a cell that was put back is no conflict", async () => {
  const scene = await afterWrites(
    ACCOUNTS,
    [...AGENT, "update account set plan = 'gone' where id = 3"],
    `update account set email = 'moved@shop' where id = 2;
     update account set plan = 'free' where id = 3;
     insert into account values (4, 'new@shop', 'pro', 5)`,
  );
  await expectUndone(scene);
  expect(await rows(scene, "account")).toEqual([
    "1,1@shop,free,100",
    "2,moved@shop,free,100",
    "3,3@shop,free,100",
    "4,new@shop,pro,5",
  ]);
  expect(await rows(scene, "note")).toEqual(["1,1,hello"]);
});

test("an edit between two of the agent's actions stays", async () => {
  const scene = await afterWrites(ACCOUNTS, "update account set plan = 'a'", "update account set balance = 7");
  await scene.agent.query("update account set plan = 'b' where id = 1; delete from account where id = 2");
  await expectUndone(scene);
  expect(await rows(scene, "account")).toEqual(["1,1@shop,free,7", "2,2@shop,free,7", "3,3@shop,free,7"]);
});

test.for([
  ["adds a column", "alter table account add active boolean not null default true"],
  ["adds an array column", `alter table account add tags text[] default '{"a b",NULL}'`],
  ["adds a column with the time", "alter table account add seen timestamptz not null default now()"],
  [
    "adds a column and rewrites the table",
    "alter table account add tag text default 'x'; cluster account using account_pkey",
  ],
  ["adds a generated column", "alter table account add loud text generated always as (upper(plan)) stored"],
  ["drops a column", "alter table account drop email"],
  ["drops the column that the agent set", "alter table account drop plan"],
  ["drops a column and adds one of that name", "alter table account drop plan, add plan text default 'new'"],
  [
    "swaps two names",
    "alter table account rename plan to x; alter table account rename email to plan; alter table account rename x to email",
  ],
  ["widens two types", "alter table account alter balance type numeric(9, 2), alter plan type varchar(20)"],
  [
    "turns text into an enum",
    "create type tier as enum ('free', 'pro', 'gone'); alter table account alter plan type tier using plan::tier",
  ],
  ["changes the key's type", "alter table account alter id type bigint"],
  [
    "moves the table and puts another in its place",
    "create schema crm; alter table account set schema crm; alter table crm.account rename to member; create table account (id int)",
  ],
])("after someone %s, undo leaves what that alone would have", async ([, migration]) => {
  // The same transaction migrates an untouched copy, so that both get the same now().
  const scene = await afterWrites(
    `${ACCOUNTS}; create schema alone; set search_path = alone; ${ACCOUNTS}; reset search_path`,
    AGENT,
  );
  await scene.asOwner(
    `${migration}; set search_path = alone; ${migration.replaceAll("crm", "crm_alone")}; reset search_path`,
  );
  await expectUndone(scene);
  const [live, alone] = migration.includes("crm") ? ["crm.member", "crm_alone.member"] : ["account", "alone.account"];
  expect(await rows(scene, live)).toEqual(await rows(scene, alone));
});

test("a row that comes back draws its own value for a serial column that was added since", async () => {
  const scene = await afterWrites(ACCOUNTS, AGENT, "alter table account add number serial unique");
  await expectUndone(scene);
  expect(await rows(scene, "account")).toEqual(["1,1@shop,free,100,4", "2,2@shop,free,100,2", "3,3@shop,free,100,1"]);
});

test("one run's images from before and after a migration are undone together", async () => {
  const scene = await afterWrites(
    ACCOUNTS,
    "update account set balance = balance + 1 where id = 2",
    "alter table account drop email, add tag text; alter table account rename balance to credit",
  );
  await scene.agent.query("update account set credit = credit + 10, tag = 'agent' where id = 2");
  await scene.direct.query("update account set credit = credit + 100 where id = 2");
  await expectUndone(scene);
  expect(await rows(scene, "account")).toContain("2,free,200,");
});

test.for([
  ["a type that the images no longer fit", "alter table account alter plan type int using 0", "table-lost"],
  [
    "a new column that an old row has no value for",
    "alter table account add tag text; update account set tag = 'x' where id < 9; delete from account where id = 9; alter table account alter tag set not null",
    "check-fails",
  ],
  [
    "a table that was made again",
    "drop table account cascade; create table account (id int primary key, email text, plan text, balance int)",
    "table-lost",
  ],
])("undo refuses %s", async ([, migration, kind]) => {
  const scene = await afterWrites(ACCOUNTS, AGENT, migration);
  expect(kinds(await expectBlocked(scene))).toContain(kind);
});

test("a time that gained a zone is not guessed at", async () => {
  const scene = await afterWrites(
    "create table visit (id int primary key, at timestamp); insert into visit values (1, '2030-01-01 12:00')",
    "delete from visit",
    "alter table visit alter at type timestamptz",
  );
  expect(await expectBlocked(scene)).toMatchObject([
    { kind: "table-lost", reason: expect.stringContaining("column at") },
  ]);
});

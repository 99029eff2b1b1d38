import { afterAll, beforeAll, expect, test } from "vitest";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";
import { application } from "../undo/scene.ts";
import { STRICT } from "./cases.ts";

/** Each case has these in a schema of its own. */
const TABLES = `
  create domain age as int constraint adult check (value >= 18);
  create table team (id int primary key, name text constraint one_name unique, size int constraint some_size check (size > 0));
  create table player (id int constraint player_key primary key, team int constraint in_team references team, nick varchar(3) not null, age age);
  create unique index one_nick on player (lower(nick));
  create table slot (during int4range, constraint apart exclude using gist (during with &&));
  create table game (day int) partition by range (day);
  create table early partition of game for values from (0) to (10);
  insert into team values (1, 'red', 1), (2, 'blue', 1);
  insert into player values (1, 1, 'ann', 20);
  insert into slot values ('[1,3)')`;

const DROP_UNIQUE = "alter table team drop constraint one_name";
const DROP_KEY = "alter table player drop constraint in_team";
const DETACH = "alter table game detach partition early";
const WIDEN = "alter table player alter nick type text";

let scene: TestGateway;
let cases = 0;
beforeAll(async () => void (scene = await startGateway("", STRICT)));
afterAll(() => scene[Symbol.asyncDispose]());

async function afterRun(statements: string, others: string) {
  const schema = `"Case ${++cases}"`;
  await scene.asOwner(`create schema ${schema}; set search_path = ${schema}; ${TABLES}`);
  await scene.database.arm();
  const run = await scene.newRun();
  await run.agent.query(`set search_path = ${schema}`);
  for (const sql of statements.split("; ")) await run.agent.query(sql);
  await run.agent.end();
  await scene.asOwner(`set search_path = ${schema}; ${others}`);
  return run;
}

const gapsOf = ({ notes }) => notes.filter((note) => note.startsWith("a dry run"));

test.for([
  ["a unique constraint", DROP_UNIQUE, "insert into team values (3, 'red')"],
  ["a primary key", "alter table player drop constraint player_key", "insert into player values (1, 1, 'bo')"],
  ["an exclusion constraint", "alter table slot drop constraint apart", "insert into slot values ('[2,4)')"],
  ["a check", "alter table team drop constraint some_size", "update team set size = 0"],
  ["NOT NULL", "alter table player alter nick drop not null", "insert into player values (2)"],
  ["a foreign key", DROP_KEY, "delete from team"],
  ["a unique index", "drop index one_nick", "insert into player values (2, 1, 'ANN')"],
  ["a domain's check", "alter domain age drop constraint adult", "update player set age = 3"],
  ["a narrower type", WIDEN, "update player set nick = 'annie'"],
  ["a partition's bounds", DETACH, "insert into early values (11)"],
  ["a partition's place", DETACH, "create table other partition of game for values from (5) to (20)"],
  ["a view on a new column", "alter table team add city text", "create view cities as select city from team"],
  ["a view on a retyped column", WIDEN, "create view nicks as select nick from player"],
  ["a column of a new type", "create type mood as enum ('ok')", "alter table slot add mood mood"],
  ["a dropped table's parent", "drop table player", "delete from team"],
  ["another owner", DROP_UNIQUE, "reset role; alter table team owner to postgres"],
  [
    "a renamed table's constraint",
    `${DROP_UNIQUE}; alter table team rename name to title; alter table team rename to club`,
    "insert into club values (3, 'red')",
  ],
  [
    "a value in a column that the run made and filled",
    "alter table team add city text; update team set city = 'Rome' where id = 1",
    "update team set city = 'Oslo' where id = 2",
  ],
  [
    "a row's value, once its constraint is back",
    `update team set name = 'pink' where id = 1; ${DROP_UNIQUE}`,
    "insert into team values (3, 'red')",
  ],
  [
    "a row's value, while the run's constraint is still there",
    "update team set size = id; alter table team add unique (size); update team set size = 7 where id = 2",
    "insert into team values (3, 'pink', 2)",
  ],
  [
    "a row of a table that no schema change touched",
    "delete from player; create table fresh (id int)",
    "delete from team",
  ],
])("both stop for %s", async ([, statements = "", others = ""]) => {
  const run = await afterRun(statements, others);
  const plan = await run.planUndo();
  const result = await run.undo();
  expect([plan.blocked, result.blocked], JSON.stringify(plan.notes)).toEqual([true, true]);
  expect(plan.conflicts[0]?.kind).toBe(result.conflicts[0]?.kind);
});

test.for([
  ["the run's own duplicates", `${DROP_UNIQUE}; insert into team values (3, 'red'); update team set name = 'red'`],
  ["its own orphans", `${DROP_KEY}; delete from team`],
  ["its own long values", `${WIDEN}; update player set nick = 'annie'`],
  ["its own values outside a domain", "alter domain age drop constraint adult; update player set age = 3"],
  [
    "rows that it mended before it added constraints",
    `update team set size = id + 1; update player set team = 2; delete from team where id = 1; insert into slot values ('[5,6)'); ` +
      `alter table team add check (size > 1), add unique (size)`,
  ],
  [
    "a column that it filled and required",
    "alter table team add city text; update team set city = 'x'; alter table team alter city set not null",
  ],
  [
    "its own view on its own table",
    "create table fresh (id int); insert into fresh values (1); create view seen as table fresh",
  ],
])("both go through, with nothing unchecked, despite %s", async ([, statements = ""]) => {
  const run = await afterRun(statements, "insert into slot values ('[8,9)')");
  const plan = await run.planUndo();
  expect(plan.conflicts).toEqual([]);
  expect(gapsOf(plan)).toEqual([]);
  expect(await run.undo()).toMatchObject({ applied: true, conflicts: [] });
});

test("both go through where the run renamed what it had made", async () => {
  const run = await afterRun(
    `create schema league; create table league.cup (id int primary key, team int references team, n int check (n > 0));
     create type league.tier as enum ('a'); create function league.top(league.tier) returns int return 1;
     alter table league.cup add unique (n); create policy open on league.cup using (true); alter table league.cup rename to trophy;
     alter table league.trophy rename constraint cup_n_check to positive; create table league.cup (id int check (id > 0));
     alter table league.trophy rename to shield; alter schema league rename to division`,
    "",
  );
  expect((await run.planUndo()).conflicts).toEqual([]);
  expect(await run.undo()).toMatchObject({ applied: true, conflicts: [] });
});

test.for([
  [
    "a view whose column has gone",
    "create view nicks as select nick from player; drop view nicks",
    "alter table player drop nick",
    /could not check "create view .*nicks/,
  ],
  [
    "a constraint behind forced row security",
    DROP_UNIQUE,
    "insert into team values (3, 'red'); alter table team enable row level security, force row level security",
    /could not check "alter table .*one_name.*row-level security/,
  ],
])("the note names the statement that it could not check, for %s", async ([, statements, others, note]) => {
  const run = await afterRun(String(statements), String(others));
  const plan = await run.planUndo();
  expect(plan.blocked).toBe(false);
  expect(gapsOf(plan)).toContainEqual(expect.stringMatching(note!));
  expect((await run.undo()).blocked).toBe(true);
});

test("it gets its answer while the application writes, and does not wait for a migration", async () => {
  const run = await afterRun(`${DROP_UNIQUE}; ${DROP_KEY}`, "delete from team");
  const [app, schema] = [await application(scene), `"Case ${cases}"`];

  await app.query(`begin; lock table ${schema}.team, ${schema}.player in exclusive mode`);
  const plan = await run.planUndo();
  expect(plan.conflicts).toHaveLength(1);

  await app.query(`lock table ${schema}.team`);
  expect(gapsOf(await run.planUndo())).toContainEqual(expect.stringMatching(/in_team.*has locked a table/));
  await app.query("rollback");
  expect((await run.undo()).conflicts).toEqual(plan.conflicts);
});

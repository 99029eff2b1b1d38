import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadSettings } from "../../base/settings.ts";
import { startGateway, type TestGateway } from "../support/gateway.ts";

let scene: TestGateway;
let made = 0;

beforeAll(async () => {
  scene = await startGateway("", { BELAY_GATE: "guarantee" });
});
afterAll(() => scene[Symbol.asyncDispose]());

const outcome = (query: Promise<unknown>) =>
  query.then(
    () => "ran",
    ({ message }) => message,
  );

/** Each case has a schema of its own, in which `job` has rows and `unused` has none. */
async function inSchema(agent = scene.agent) {
  const schema = `s${++made}`;
  const app = (sql: string) => scene.asOwner(`set local search_path = ${schema}; ${sql}`);
  await app(`
    create schema ${schema};
    create table job (id int primary key, owner text);
    insert into job values (1, 'Ann "A", \\ (x)'), (2, 'Bo');
    create table unused (id int primary key, name text)`);
  await agent.query(`set search_path = ${schema}`);
  return { schema, app };
}

/** Steps that start with `app:` go past the gateway. Gives the outcome of the last. */
async function play(steps: string[], agent = scene.agent) {
  const { app } = await inSchema(agent);
  for (const step of steps.slice(0, -1)) await (step.startsWith("app:") ? app(step.slice(4)) : agent.query(step));
  const result = await outcome(agent.query(steps.at(-1)!));
  await agent.query("rollback");
  return result;
}

const MINE = "create table mine (id int primary key, v text); insert into mine values (1, 'a'), (2, 'b')";
const LOGIN = "alter table job add login text";

test.each([
  ["an empty table", ["update unused set name = 'x'", "delete from unused", "truncate unused", "drop table unused"]],
  ["a table whose rows are gone", ["app:delete from job", "alter table job drop owner; drop table job"]],
  ["the run's table, renamed", [MINE, "update mine set v = 'c'", "alter table mine rename to old", "drop table old"]],
  ["a copy, in one query", ["create table copy as table job; update copy set owner = ''; truncate copy"]],
  ["the run's table, rewritten", [MINE, "alter table mine alter id type bigint", "delete from mine"]],
  ["a savepoint's rows", ["begin", "savepoint a", MINE, "release a", "commit", "do $$ begin truncate mine; end $$"]],
  ["a rename and a drop in one block", [MINE, "do $$ begin alter table mine rename to old; drop table old; end $$"]],
  ["a TRUNCATE named at run time", [MINE, "do $$ begin execute format('truncate %I', lower('MINE')); end $$"]],
  [
    "a table that a block makes, fills and drops",
    ["do $$ begin create table tmp (id int); insert into tmp values (1); delete from tmp; drop table tmp; end $$"],
  ],
  ["a drop named at run time", [MINE, "do $$ begin execute format('drop table %I', lower('MINE')); end $$"]],
  [
    "an added column, while the application writes the others",
    [
      "alter table job add login text default 'none'",
      "app:insert into job (id) values (3)",
      "update job set login = owner",
      "app:update job set owner = 'Cy'",
      "update job set login = upper(login)",
      "alter table job drop login",
    ],
  ],
  ["a column that a block adds", [`do $$ begin ${LOGIN}; update job set login = owner; end $$`]],
  [
    "a cascade into empty and own tables",
    [
      "app:create type mood as enum ('ok'); alter table unused add mood mood",
      "create table felt as select 'ok'::mood",
      "drop type mood cascade",
    ],
  ],
  [
    "own and empty partitions",
    [
      "app:create table log (k int) partition by list (k); create table log1 partition of log for values in (1)",
      "create table log2 partition of log for values in (2); insert into log values (2)",
      "update log set k = 2",
      "truncate log",
      "insert into log values (2); drop table log",
    ],
  ],
])("%s passes", async (_, steps) => {
  expect(await play(steps)).toBe("ran");
});

const OTHERS = /blocked.*someone other than this run has written to it/;

test.each([
  ["another's row", [MINE, "app:insert into mine values (3, 'c')", "drop table mine"], OTHERS],
  [
    "another's value that the run has written over",
    [MINE, "app:update mine set v = 'x' where id = 1", "update mine set id = id + 10 where id > 0", "truncate mine"],
    OTHERS,
  ],
  [
    "another's value in a rewritten table",
    [MINE, "app:update mine set v = 'x' where id = 1", "alter table mine alter id type bigint", "delete from mine"],
    OTHERS,
  ],
  [
    "another's value in an added column",
    [LOGIN, "update job set login = id", "app:update job set login = '2' where id = 1", "update job set login = ''"],
    OTHERS,
  ],
  [
    "a table that took the run's name",
    [MINE, "drop table mine; alter table job rename to mine; drop table mine"],
    /builtin-drop/,
  ],
  [
    "a table that takes an empty one's name within a block",
    ["do $$ begin drop table unused; alter table job rename to unused; drop table unused; end $$"],
    /builtin-drop/,
  ],
  [
    "an attribute that a row holds",
    [
      "app:create type pair as (a int, b int); create table p as select array[(1, 2)::pair]",
      "alter type pair drop attribute b",
    ],
    /builtin-drop/,
  ],
  ["a table that was there already", ["create table if not exists job ()", "truncate job"], /builtin-truncate/],
  ["an old column beside a new one", [LOGIN, "update job set login = owner, owner = null"], /builtin-no-where/],
  [
    "a column that a block renames",
    ["do $$ begin alter table job rename owner to login; update job set login = null; end $$"],
    /builtin-no-where/,
  ],
  [
    "another's table named at run time",
    ["do $$ begin execute format('drop table %I', lower('JOB')); end $$"],
    /did not run: dropping table s\d+\.job destroys/,
  ],
  [
    "a cascade into another's rows",
    [MINE, "app:alter table job add foreign key (id) references mine on delete cascade", "delete from mine"],
    /a foreign key carries that on/,
  ],
  [
    "rows that row security hides",
    ["app:alter table job enable row level security, force row level security", "truncate job"],
    /may not see all of its rows/,
  ],
  [
    "rows that are newer than the snapshot",
    ["begin isolation level repeatable read; select 1", "app:insert into unused values (1)", "drop table unused"],
    /snapshot may not show/,
  ],
])("%s is refused", async (_, steps, message) => {
  expect(await play(steps)).toMatch(message);
});

test("a run owns its table on every connection, another run does not, and nor does the default run", async () => {
  const { schema } = await inSchema();
  await scene.agent.query(MINE);
  const truncate = `truncate ${schema}.mine`;
  expect(await outcome((await scene.newRun()).agent.query(truncate))).toMatch(/builtin-truncate/);
  expect(await outcome((await scene.connect()).query(truncate))).toBe("ran");

  const [login, url] = [new URL(scene.backend.url), new URL(scene.url)];
  Object.assign(url, { username: login.username, password: login.password });
  const shared = new pg.Client(url.href);
  await shared.connect();
  expect(await play(["truncate unused", MINE, "drop table mine"], shared)).toMatch(/the default run is shared/);
  await shared.end();
});

test("a table that an undo has brought back is not the run's", async () => {
  const { schema } = await inSchema();
  const { agent, actions, undo } = await scene.newRun();
  await agent.query(`delete from ${schema}.job where id > 0; drop table ${schema}.job`);
  await undo({ id: (await actions())[0]!.id });
  expect(await outcome(agent.query(`drop table ${schema}.job`))).toMatch(/builtin-drop/);
});

test.each([
  ["drop table unused", "insert into unused values (1)", "select from unused"],
  ["alter table unused drop name", "insert into unused values (1, 'a')", "select from unused where name = 'a'"],
  ["truncate unused", "insert into unused values (1)", "select from unused"],
  ["delete from unused", "lock unused; insert into unused values (1)", "select from unused"],
  ["update job set login = ''", "update job set login = 'a' where id = 1", "select from job where login = 'a'"],
])("%s spares a row that is committed while it waits for its lock", async (statement, write, check) => {
  const { schema } = await inSchema();
  await scene.agent.query(LOGIN);
  await scene.database.arm();
  // A share lock lets Belay's first look through, and stops the statement.
  await scene.direct.query(
    `begin; set local search_path = ${schema}; ${write.replace("lock unused", "$& in share mode")}`,
  );
  const refusal = outcome(scene.agent.query(statement));
  const waiting = "select from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))";
  await expect.poll(() => scene.direct.query(waiting), { timeout: 20_000 }).toHaveLength(1);
  await scene.direct.query("commit");
  expect(await refusal).toMatch(/blocked.*rule builtin-/);
  expect((await scene.agent.query(check)).rowCount).toBe(1);
});

test("under the migrations preset what is proved goes through, and what is not is held", async () => {
  const { gate, policyFile } = loadSettings({ env: {}, configFile: "presets/migrations.env" });
  await using preset = await startGateway("create table job as select 1 id; create table sale as table job", {
    BELAY_GATE: gate.mode,
    BELAY_POLICY_FILE: policyFile!,
  });
  const before = await preset.state();
  expect(await outcome(preset.agent.query("begin isolation level repeatable read; truncate job; commit"))).toMatch(
    /held/,
  );
  await preset.agent.query("update job set id = 2; truncate job; drop table sale");
  await preset.undo();
  expect(await preset.state()).toEqual(before);
});

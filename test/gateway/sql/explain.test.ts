import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createLogger } from "../../../base/log.ts";
import { scriptLines } from "../../../cli/views/explanation.ts";
import { readScripts } from "../../../gateway/sql/explain/files.ts";
import { splitScript } from "../../../gateway/sql/explain/script.ts";
import { type Checked, explainScripts } from "../../../gateway/sql/explain/scripts.ts";
import { explainText } from "../../../gateway/sql/explain/text.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { scratchFolder } from "../../support/folder.ts";
import { startGateway, type TestGateway } from "../../support/gateway.ts";

let scene: TestGateway;

beforeAll(async () => {
  scene = await startGateway(
    `create type stage as enum ('queued');
     create table job (id serial primary key, stage stage, owner text);
     insert into job (owner) values ('Ann'), ('Bo');`,
    { BELAY_GATE: "guarantee" },
  );
});
afterAll(() => scene[Symbol.asyncDispose]());

function folderOf(files: Record<string, string | Buffer>): string {
  const folder = scratchFolder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

function parts(run?: string) {
  const { settings, ledger, database } = scene;
  return { settings, ledger, database, policy: { current: loadPolicy(settings) }, log: createLogger("silent"), run };
}

const outcomeOf = ({ decision, error, unchecked }: Checked) =>
  [error ? "error" : decision?.verdict, unchecked && "unchecked"].filter(Boolean).join(" ");

/** Each line of the files ends with a comment that says what is expected of it. */
async function check(files: Record<string, string>) {
  const folder = folderOf(files);
  const checked = await explainScripts(parts(), readScripts(folder).scripts);
  const found = checked.map((one) => `${relative(folder, one.file)}:${one.line} ${outcomeOf(one)}`);
  const wanted = Object.entries(files).flatMap(([file, text]) =>
    text.split("\n").flatMap(
      (line, index) =>
        /-- => (.*)/
          .exec(line)
          ?.slice(1)
          .map((is) => `${file}:${index + 1} ${is}`) ?? [],
    ),
  );
  expect(
    found,
    JSON.stringify(checked.flatMap((one) => one.error ?? one.unchecked ?? one.decision?.grounds ?? [])),
  ).toEqual(wanted);
  return checked;
}

test("a history is judged statement by statement, on what came before, and leaves no trace", async () => {
  const trace = async () => [
    await scene.state(),
    await scene.direct.query(`
      select last_value, enum_range(null::stage)::text, (select count(*) from belay.action) actions, (select count(*) from belay.run) runs
      from job_id_seq`),
    await scene.ledger.pendingApprovalsOf(scene.run),
  ];
  const before = await trace();
  const checked = await check({
    "1.sql": `\\set ON_ERROR_STOP on
      create table team (id int primary key); -- => allow
      create table player (id int, team int references team deferrable initially deferred); -- => allow
      begin; -- => allow
      insert into player values (1, 7); -- => allow
      copy team from stdin; -- => allow
7
\\.
      commit; -- => allow
      alter table player add name text; -- => allow
      create unique index concurrently by_id on player (id); -- => allow
      alter table player add primary key using index by_id; -- => allow
      set local search_path = nowhere -- => allow`,
    "2.sql": `alter table job add login text; -- => allow
      update job set login = lower(owner); -- => allow
      select setval('job_id_seq', 500); -- => allow
      begin; -- => allow
      drop table player; -- => allow
      rollback; -- => allow
      select name from player; -- => allow
      select missing from player; -- => error
      selec 1; -- => error
      update job set owner = null; -- => block
      grant select on job to public; -- => hold
      create index on nowhere (id); -- => allow unchecked
      \\! echo -- => unchecked`,
  });
  expect(await trace()).toEqual(before);
  expect(checked.find(({ decision }) => decision?.verdict === "block")?.waysOut.join()).toContain(
    "presets/migrations.env",
  );
});

test("what only the proof or the commit finds is laid at the right statement", async () => {
  await scene.direct.query(`alter role ${scene.owner.name} createrole`);
  await check({
    "1.sql": `create table a (id int primary key, next int references a deferrable initially deferred); -- => allow
      insert into a values (1, 2); -- => error`,
    "2.sql": `create role explained; -- => hold
      create table b (id int); -- => allow`,
  });
});

test("it waits for no lock, and says what it could not check", async () => {
  await scene.direct.query("begin; lock job");
  await check({
    "1.sql": "alter table job add note text; -- => allow unchecked\ncreate table other (); -- => allow",
  }).finally(() => scene.direct.query("rollback"));
});

test("it lets go when the application waits, and judges the rest by its text", async () => {
  const checking = check({
    "1.sql": `alter table job add note text; -- => allow
      create table slow as select pg_sleep(30)::text; -- => allow unchecked
      update job set note = owner; -- => allow unchecked
      drop table job; -- => block unchecked`,
  });
  const sleeping = "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
  await expect.poll(() => scene.direct.query(sleeping), { timeout: 20_000 }).toHaveLength(1);
  await scene.asOwner("set local lock_timeout = '10s'; update job set owner = owner");
  await checking;
});

test("a statement's text gets the exemptions of the run that is named", async () => {
  await scene.agent.query("create table mine as select 1 id; create table unused ()");
  const verdicts = async (run?: string) =>
    (await explainText(parts(run), "drop table mine; truncate unused")).map(({ decision }) => decision?.verdict);
  expect(await verdicts(scene.run)).toEqual(["allow", "allow"]);
  expect(await verdicts()).toEqual(["block", "allow"]);
});

test("a script is cut where psql would cut it", () => {
  const script = [
    "/* a; */ select ';', $x$;$x$, \"a;\" -- b;",
    ";;",
    "create function f() returns int begin atomic select case when true then 1 end; select 2; end;",
    "create rule r as on insert to t do (select 1; select 2);",
    "copy t (a) from stdin;",
    "it's; not SQL",
    "\\.",
    "select 3 \\gset",
    "select 4",
  ].join("\r\n");
  expect(splitScript(script).map(({ line, data }) => data ?? line)).toEqual([1, 3, 4, "it's; not SQL\n", 8, 9]);
});

test("a folder is read in the order of its migrations, without the ways down", () => {
  const up = ["V1__a.sql", "V1.1__b.sql", "V2__add_markdown.sql", "V10__c/up.SQL", "R__view.sql"];
  const others = ["U2__x.sql", "V10__c/down.sql", "V3.down.sql", "seed.ts", "README.md", ".git/x.sql"];
  const text = "-- migrate:up\nselect 1;\n-- migrate:down\ndrop table job;";
  const folder = folderOf(Object.fromEntries([...others, ...up].map((name) => [name, text])));
  const { scripts, skipped } = readScripts(folder);
  expect(scripts.flat().map(({ file, text: sql }) => [relative(folder, file), sql])).toEqual(
    up.map((name) => [name, "select 1"]),
  );
  expect(skipped).toHaveLength(4);
});

test("a file is read however it was saved, or the message says why not", () => {
  const text = "select 'é';\r\n\\ir more.sql\r\n";
  const folder = folderOf({
    "bom.sql": `\ufeff${text}`,
    "wide.sql": Buffer.from(`\ufeff${text}`, "utf16le"),
    "unmarked.sql": Buffer.from("select 1", "utf16le"),
    "latin.sql": Buffer.from(text, "latin1"),
    "more.sql": "select 2",
  });
  const read = (name: string) =>
    readScripts(join(folder, name))
      .scripts.flat()
      .map((item) => item.text);
  expect([read("bom.sql"), read("wide.sql")]).toEqual(Array(2).fill(["select 'é'", "select 2"]));
  expect(() => read("unmarked.sql")).toThrow("Save it as UTF-8");
  expect(() => read("latin.sql")).toThrow("utf-8");
});

test("a file's text cannot steer the terminal", () => {
  const escape = "\u001b[2J";
  const checked = { file: escape, line: 1, statement: escape, effects: [], waysOut: [], error: escape };
  expect(scriptLines([checked], [{ file: escape, why: "it is not SQL" }]).join()).not.toContain("\u001b");
});

test("a rehearsal gives back the sequence values that it draws, unless that would make an application wait", async () => {
  const position = async () => (await scene.direct.query("select last_value from job_id_seq"))[0].last_value;
  const files = {
    "1.sql": `insert into job (owner) values ('Cy'); -- => allow
      create temp table seen as select nextval('job_id_seq'); -- => allow
      alter table job add n int; -- => allow
      insert into job (n) values (1); -- => allow`,
  };
  const start = await position();
  await check(files);
  const later = await position();
  expect(Number(later)).toBeGreaterThan(Number(start));

  // Belay's own sessions do not count.
  await scene.agent.query("set application_name = belay");
  await scene.direct.query("set application_name = belay");
  await check(files);
  expect(await position()).toBe(later);
});

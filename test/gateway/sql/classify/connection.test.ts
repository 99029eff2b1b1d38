import { execFile } from "node:child_process";
import { promisify } from "node:util";
import pg from "pg";
import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { Classifier } from "../../../../gateway/sql/classify/classify.ts";
import { connect, effects, parse, UTF8, verdict, type Connection } from "./connect.ts";

const SETUP = `
create table armed (id serial primary key, at timestamptz default now());
create trigger belay_capture after insert on armed for each row execute function belay.capture();
alter table armed enable always trigger belay_capture;
create table dormant (id int);
create trigger belay_capture after insert on dormant for each row execute function belay.capture();
create table referred (id int primary key);
create trigger belay_capture after insert on referred for each row execute function belay.capture();
alter table referred enable always trigger belay_capture;
create table referring (id int references referred on delete cascade);
create table stamped (id int, at timestamptz);
create function stamp() returns trigger language plpgsql as $$ begin new.at := now(); return new; end $$;
create trigger stamp before update on stamped for each row execute function stamp();
create view listed as select * from armed;
create function slash() returns void language plpgsql as $$ begin perform 'a\\'; delete from armed; --';
end $$;
`;

let db: Connection;
beforeAll(async () => {
  db = await connect(SETUP);
});
beforeEach(() => db.classifier.forget());
afterAll(() => db[Symbol.asyncDispose]());

async function roundTrips(sql: string) {
  const before = db.requests.length;
  await db.classify(sql);
  return db.requests.length - before;
}

test.each([
  "begin",
  "set transaction isolation level serializable",
  "set search_path = a",
  "show all",
  "lock armed",
  "listen a",
  "select 1",
  "savepoint a",
  "prepare p as select * from armed",
  "commit",
])("`%s` does not ask the catalog, which would take a snapshot", async (sql) => expect(await roundTrips(sql)).toBe(0));

test("a table is asked about once, until the answers are forgotten", async () => {
  expect(await roundTrips("insert into armed values (1)")).toBe(1);
  expect(await roundTrips("insert into armed values (2)")).toBe(0);
  db.classifier.forget();
  expect(await roundTrips("insert into armed values (2)")).toBe(1);
});

test("a table's trigger comes with it, and is listed among the routines", async () => {
  expect(await roundTrips("update stamped set id = 1 where id = 2")).toBe(2);
  const [{ oid }] = await db.query("select 'stamp'::regproc::oid");
  expect((await db.classify("update stamped set id = 1 where id = 2")).routines).toEqual([oid]);
});

test.each([
  ["prepare p as select 1", true],
  ["declare c cursor for select nextval('armed_id_seq')", true],
  ["declare c cursor for select 1", false],
  ["delete from absent", true],
  ["delete from armed", false],
])("`%s` invalidates the cache: %s", async (sql, expected) => {
  expect((await db.classify(sql)).invalidatesCache).toBe(expected);
});

test("a missing table is not remembered as missing", async () => {
  expect(effects(await db.classify("delete from late"))).toEqual(["delete ?.late noWhere exempt"]);
  await db.query("create table late ()");
  expect(effects(await db.classify("delete from late"))).toEqual(["delete public.late noWhere"]);
});

test("a cursor is asked about once, until its name may have been reused", async () => {
  await db.query("declare c cursor with hold for select 1");
  expect([await roundTrips("fetch c"), await roundTrips("fetch 10 from c")]).toEqual([1, 0]);
  await db.classify("close c");
  expect(await roundTrips("fetch c")).toBe(1);
});

test("the end of a transaction invalidates the cache only if something in it did", async () => {
  const invalidated = [];
  await db.classify("rollback");
  for (const sql of ["commit", "set local search_path = a", "rollback to a", "commit", "commit"]) {
    invalidated.push((await db.classify(sql)).invalidatesCache);
  }
  expect(invalidated).toEqual([false, true, true, true, false]);
});

test.each([
  ["insert into armed values (1)", false],
  ["insert into listed values (1)", false],
  ["insert into referred values (1)", false],
  ["select * from dormant", false],
  ["insert into dormant values (1)", true],
  ["delete from referred where id = 1", true],
  ["do $$ begin execute format('delete from %I where id = 1', user); end $$", true],
])("`%s` needs arming: %s", async (sql, expected) => expect((await db.classify(sql)).needsArming).toBe(expected));

test("a function's body is read with the connection's rule for backslashes", async () => {
  expect(verdict(await db.classify("select slash()"))).toBe("write");
  expect(verdict(await db.classify("select slash()", { ...UTF8, standardConformingStrings: false }))).toBe("read");
});

test("asking leaves no lock and no transaction ID behind, even in a read-only transaction", async () => {
  await db.query("insert into armed default values");
  await db.query("begin read only");
  for (const sql of ["select * from listed", "alter table armed drop column at", "drop schema public cascade"]) {
    expect(verdict(await db.classify(sql))).not.toContain("unknown");
  }
  const left = await db.query(`
    select relation::regclass, pg_current_xact_id_if_assigned() from pg_locks
    where pid = pg_backend_pid() and (relation >= 16384 or locktype = 'transactionid')`);
  await db.query("rollback");
  expect(left).toEqual([]);
});

test("a table newer than the transaction's snapshot is not taken for missing", async () => {
  const other = new pg.Client(db.url);
  await other.connect();
  await db.query("begin isolation level repeatable read; select 1");
  await other.query("create table newer as select 1").finally(() => other.end());
  const classification = await db.classify("drop table if exists newer").finally(() => db.query("rollback"));
  expect(effects(classification)).toEqual(["drop ?.newer dropsData"]);
});

test("a failure to ask is the caller's to handle", async () => {
  const classifier = new Classifier(() => Promise.reject(new Error("connection lost")));
  const { statements } = await parse("select * from armed");
  await expect(classifier.classify(statements[0])).rejects.toThrow("connection lost");
});

test("all that psql's describing commands send are reads", async () => {
  const commands = [
    "\\d+ armed",
    "\\d+ listed",
    "\\dt+",
    "\\df+",
    "\\l+",
    "\\du",
    "\\dp",
    "\\dx+",
    "\\dT+",
    "\\dn+",
    "\\do",
    "\\dD",
    "\\sf stamp",
  ];
  const { stdout } = await promisify(execFile)(`${inject("postgresPrograms")}/psql`, [
    "--no-psqlrc",
    "--echo-hidden",
    ...commands.map((command) => `--command=${command}`),
    db.url,
  ]);
  const queries = [...stdout.matchAll(/ QUERY \*+\/?\n([^]*?)\n\/?\*{10}/g)].map(([, sql]) => sql);
  expect(queries.length).toBeGreaterThan(commands.length);
  for (const sql of queries) expect([sql, verdict(await db.classify(sql))]).toEqual([sql, "read"]);
});

test("the only built-ins taken to act outside are those that do", async () => {
  const names = await db.query(`
    select distinct proname from pg_proc
    where oid < 16384 and provolatile = 'v' and prorettype::regtype::text !~ 'handler|internal'
      and not 'internal'::regtype = any(proargtypes)`);
  const outside = [];
  for (const { proname } of names) {
    if (verdict(await db.classify(`select "${proname}"()`)).includes("outside")) outside.push(proname);
  }
  const acts =
    /^binary_upgrade|_(reset|create|drop|copy|advance|restore|clear|rotate|import|reload|switch|sync|log|emit|stop)_|_(reset|create|drop|advance|setup|start|stop|pause|resume|backend|promote|nextoid|dump|validator|export)$|_get_(binary_)?changes$|^setval$/;
  expect(outside.filter((name) => !acts.test(name))).toEqual([]);
  expect(outside).toEqual(expect.arrayContaining(["pg_promote", "pg_reload_conf", "pg_logical_slot_get_changes"]));
});

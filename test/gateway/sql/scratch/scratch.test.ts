import { randomBytes } from "node:crypto";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { pendingApproval, signApproval } from "../../../../authority/approvals.ts";
import { enrol } from "../../../../authority/approvers.ts";
import { heldFor, newKey } from "../../path/held.ts";
import { createDatabase } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { runProgram } from "../../../support/programs.ts";

const BLOCKED = /^belay: blocked/;
const unique = (prefix: string) => `${prefix}_${randomBytes(4).toString("hex")}`;

async function startShop(env = {}, options = {}) {
  const shop = await startGateway(
    "create table orders (id int primary key); insert into orders values (1)",
    {
      BELAY_GATE: "guarantee",
      BELAY_GATE_GUARANTEE_UNPROVABLE: "block",
      BELAY_SCRATCH_DATABASES: "tmp_*, {shadow,spare}_*",
      ...env,
    },
    options,
  );
  onTestFinished(() => shop[Symbol.asyncDispose]());
  await shop.direct.query(`alter role ${shop.owner.name} createdb createrole`);
  const urlOf = (database: string) => new URL(database, shop.url).href;
  async function open(database: string) {
    const client = new pg.Client(urlOf(database)).on("error", () => {});
    client.on("notice", ({ message = "" }) => message.startsWith("belay") && shop.warnings.push(message));
    await client.connect();
    onTestFinished(() => client.end());
    return client;
  }
  async function newScratch() {
    const name = unique("tmp");
    await shop.agent.query(`create database ${name}`);
    return { name, client: await open(name) };
  }
  const exists = async (name) =>
    (await shop.direct.query("select from pg_database where datname = $1", [name])).length > 0;
  return { ...shop, urlOf, open, newScratch, exists };
}

test.for(["advise", "block", "guarantee"])(
  "in %s mode, a test runner makes, wrecks and drops its database",
  async (mode) => {
    const shop = await startShop({ BELAY_GATE: mode });
    const [name, renamed] = [unique("tmp"), unique("shadow")];
    const maintenance = await shop.open("postgres");
    await maintenance.query(`drop database if exists ${name}`);
    await maintenance.query(`create database ${name} template template0`);
    await maintenance.query(`alter database ${name} set timezone to 'UTC'`);

    const runner = await shop.open(name);
    for (const sql of [
      "create table pet (id serial primary key, name text); create view names as select name from pet",
      "create function shout() returns trigger language plpgsql as $$ begin new.name := upper(new.name); return new; end $$",
      "create trigger shout before insert on pet for each row execute function shout()",
      "create index concurrently on pet (name)",
      "begin; insert into pet (name) values ('rex'); update pet set id = id + 1; commit",
      "select setval('pet_id_seq', 10), lo_from_bytea(0, 'x')",
      "do $$ declare t text := 'pet'; begin execute format('truncate %I restart identity', t); commit; end $$",
      "prepare wipe as delete from pet; execute wipe; discard temp",
    ])
      await runner.query(sql);
    await runner.query("insert into pet (name) values ($1)", ["tom"]);
    expect((await runner.query("select * from names")).rows).toEqual([{ name: "TOM" }]);
    expect((await runner.query("select from pg_namespace where nspname = 'belay'")).rowCount).toBe(0);
    await runner.query("drop schema public cascade");

    const ended = await maintenance.query(`
    select pg_terminate_backend(pg_stat_activity.pid, 5000) from pg_stat_activity
    where pg_stat_activity.datname = '${name}' and pid <> pg_backend_pid()`);
    expect(ended.rowCount).toBeGreaterThan(0);
    await shop.agent.query(`alter database ${name} rename to ${renamed}`);
    await shop.open(renamed);
    await shop.agent.query(`drop database ${renamed} with (force)`);

    expect(await shop.exists(renamed)).toBe(false);
    expect(shop.warnings).toEqual([]);
    expect(await shop.actions()).toEqual([]);
  },
);

test("createdb, a restore of the protected database's dump, and dropdb work", async () => {
  const shop = await startShop();
  const name = unique("tmp");
  const quiet = { status: 0, stderr: "" };
  const maintenance = `--maintenance-db=${shop.urlOf("postgres")}`;
  expect(await runProgram("createdb", [maintenance, name])).toMatchObject(quiet);
  const { stdout: dump } = await runProgram("pg_dump", [shop.direct.url]);
  const script = `${dump}\ndelete from public.orders;`;
  expect(await runProgram("psql", ["-Xq", "-v", "ON_ERROR_STOP=1", shop.urlOf(name)], script)).toMatchObject(quiet);
  expect(await runProgram("pg_dump", ["-N", "belay", shop.urlOf(name)])).toMatchObject(quiet);
  expect(await runProgram("psql", ["-X", "--list", shop.urlOf("postgres")])).toMatchObject(quiet);
  expect(await runProgram("dropdb", [maintenance, "--force", name])).toMatchObject(quiet);
  expect(await shop.exists(name)).toBe(false);
});

test("what reaches beyond a scratch database is refused and recorded", async () => {
  const shop = await startShop({}, { roles: "superuser" });
  await using neighbour = await createDatabase();
  const { client, name } = await shop.newScratch();
  const role = unique("intruder");
  await client.query(`
    create extension dblink;
    create function hire() returns trigger language plpgsql as $$ begin create role ${role}; return new; end $$;
    create table staff (id int);
    create trigger hire before insert on staff for each row execute function hire();
    create view links as select dblink_get_connections();
    create foreign data wrapper nowhere; create server far foreign data wrapper nowhere;
    create foreign table remote (id int) server far`);
  const beyond = [
    `drop database ${neighbour.name}`,
    `alter database ${shop.direct.name} set work_mem = '5MB'`,
    `alter database ${name} rename to ${unique("kept")}`,
    `create database ${unique("kept")} template ${neighbour.name}`,
    `create database ${unique("tmp")} template ${neighbour.name}`,
    "alter system reset work_mem",
    "update pg_database set datallowconn = true where datname = 'absent'",
    `create role ${role}`,
    `do $$ begin create role ${role}; end $$`,
    "copy staff to program 'true'",
    "do $$ begin copy staff to program 'true'; end $$",
    "do $$ begin execute current_setting('application_name'); end $$",
    "do $$ begin perform lo_export(0, ''); end $$",
    "select dblink_exec('select 1', 'select 1') where false",
    "select * from links",
    "insert into staff values (1)",
    "delete from remote where id = 1",
  ];
  for (const sql of beyond) await expect(client.query(sql), sql).rejects.toThrow(BLOCKED);
  expect((await shop.actions()).map(({ status }) => status)).toEqual(beyond.map(() => "blocked"));
});

test("in advise mode, a role made from a scratch database draws a warning and is recorded", async () => {
  const shop = await startShop({ BELAY_GATE: "advise" });
  const { client } = await shop.newScratch();
  await client.query(`begin; create role ${unique("tester")}; commit`);
  expect(shop.warnings).toEqual([expect.stringContaining("creating role")]);
  expect(await shop.actions()).toMatchObject([{ status: "committed", band: "manual" }]);
});

test("backends may be ended only where they are certainly a scratch database's", async () => {
  const shop = await startShop();
  const { client, name } = await shop.newScratch();
  const end = "select pg_terminate_backend(pid) from pg_stat_activity";
  await client.query(`${end} where datname = current_database() and pid <> pg_backend_pid()`);
  await shop.agent.query(`${end} where datname = 'tmp_absent'`);
  for (const sql of [
    `${end} where datname = 'template1' and false`,
    `${end} where datname = current_database() and false`,
    `${end} where datname = 'tmp_absent' or false`,
    `${end} where datname <> '${name}' and false`,
    "select pg_terminate_backend(0) from pg_stat_activity where datname = 'tmp_absent'",
    "select from pg_stat_activity where datname = 'tmp_absent' and false and pg_terminate_backend(pid)",
    `create temp view pg_stat_activity as select 0 as pid, 'tmp_a' as datname; ${end} where datname = 'tmp_a'`,
  ])
    await expect(shop.agent.query(sql), sql).rejects.toThrow(BLOCKED);
});

test("the protected database is never scratch, even when it matches", async () => {
  const shop = await startShop({ BELAY_SCRATCH_DATABASES: "*" });
  const { client } = await shop.newScratch();
  await expect(shop.agent.query("delete from orders")).rejects.toThrow(BLOCKED);
  await expect(client.query(`drop database ${shop.direct.name}`)).rejects.toThrow(BLOCKED);
  await expect(shop.open("template1")).rejects.toThrow(BLOCKED);
  await expect(shop.open("x".repeat(64))).rejects.toThrow(BLOCKED);
});

test("even with the gate off, other databases stay shut and cannot be renamed or copied into scratch", async () => {
  const shop = await startShop({ BELAY_GATE: "off" });
  await using neighbour = await createDatabase();
  await expect(shop.open(neighbour.name)).rejects.toThrow(BLOCKED);
  await expect(shop.agent.query(`alter database ${neighbour.name} rename to tmp_mine`)).rejects.toThrow(BLOCKED);
  await using owned = await createDatabase();
  await owned.query(`alter database ${owned.name} owner to ${shop.owner.name}`);
  for (const source of [owned.name, shop.direct.name])
    await expect(shop.agent.query(`create database tmp_copy template ${source}`)).rejects.toThrow("may be a copy only");
  const maintenance = await shop.open("postgres");
  await maintenance.query("select datname from pg_database");
  for (const sql of ["create table notes (id int)", `drop database ${neighbour.name}`, `create role ${unique("r")}`])
    await expect(maintenance.query(sql), sql).rejects.toThrow("open only for creating and dropping scratch databases");
});

test.for(["stopRun", "revokeRun"] as const)("%s closes the run's scratch connections", async (interrupt) => {
  const shop = await startShop();
  const { client } = await shop.newScratch();
  await Promise.all([
    expect(client.query("select pg_sleep(60)")).rejects.toThrow(/was (stopped|revoked)/),
    shop.ledger[interrupt](shop.run),
  ]);
});

test("an approval given for a scratch database releases nothing in another", async () => {
  const shop = await startShop({ BELAY_GATE_GUARANTEE_UNPROVABLE: "hold" });
  const signer = newKey();
  await enrol(shop.ledger, signer, signer.publicKey, "ann");
  const [{ name, client }, other] = [await shop.newScratch(), await shop.newScratch()];
  const outside = "select pg_cancel_backend(0)";
  const approval = await pendingApproval(shop.ledger, await heldFor(client.query(outside)));
  expect(approval.preview?.database).toBe(name);
  await signApproval(shop.ledger, signer, approval);
  await heldFor(shop.agent.query(outside));
  await heldFor(other.client.query(outside));
  await client.query(outside);
});

test("a freeze stops writes to scratch databases, but not reads", async () => {
  const shop = await startShop();
  const { name, client } = await shop.newScratch();
  await client.query("create table t (id int)");
  await shop.ledger.freeze();
  await expect.poll(() => client.query("delete from t").catch(({ message }) => message)).toMatch(/frozen/);
  await expect(client.query("insert into t values ($1)", [1])).rejects.toThrow(/frozen/);
  await expect(client.query("drop table t")).rejects.toThrow(/frozen/);
  await expect(shop.agent.query(`drop database ${name} with (force)`)).rejects.toThrow(/frozen/);
  expect((await client.query("select from t")).rowCount).toBe(0);
});

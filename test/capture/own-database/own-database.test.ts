import { randomBytes } from "node:crypto";
import pg from "pg";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { applyUndo } from "../../../recovery/undo.ts";
import { startGateway } from "../../support/gateway.ts";

const ORDERS = "create table orders (id int primary key); insert into orders values (1)";
const SETTING = /^belay: blocked.*BELAY_SCRATCH_DATABASES/;

async function startShop(env, options = {}) {
  const started = await startGateway(ORDERS, env, options);
  await started.direct.query(`alter role ${started.backend.name} createdb`);
  return started;
}
const shop = await startShop({ BELAY_GATE: "guarantee", BELAY_GATE_GUARANTEE_UNPROVABLE: "block" });
afterAll(() => shop[Symbol.asyncDispose]());

const newName = () => `own_${randomBytes(4).toString("hex")}`;
const exists = async (name) =>
  (await shop.direct.query("select from pg_database where datname = $1", [name])).length > 0;
const undo = (id: string, choices = {}, { ledger, resources } = shop) =>
  applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort", ...choices });

async function open({ url }: { url: string }, database: string) {
  const client = new pg.Client(new URL(database, url).href).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

async function visit(who: { url: string }, database: string, sql = "select") {
  const client = await open(who, database);
  return client.query(sql).finally(() => client.end());
}

async function afterCreate(gateway = shop) {
  const [run, name] = [await gateway.newRun(), newName()];
  await run.agent.query(`create database ${name}`);
  return { ...run, name };
}

test("a run and its sub-agents use the database that it created, nobody else does, and its undo drops it", async () => {
  const above = await shop.newRun();
  const [run, name] = [await shop.newRun({ parent: above.run }), newName()];
  const [helper, stranger] = [await shop.newRun({ parent: run.run }), await shop.newRun()];
  await run.agent.query("insert into orders values (2)");
  await run.agent.query(`create database ${name}`);
  await visit(run, name, "create table pet (id int); insert into pet values (1)");
  await Promise.all([1, 2, 3].map(() => visit(helper, name, "delete from pet")));
  await open(run, name);
  for (const other of [above, stranger]) {
    await expect(open(other, name)).rejects.toThrow(SETTING);
    await expect(other.agent.query(`drop database ${name}`)).rejects.toMatchObject({
      hint: expect.stringContaining("BELAY_SCRATCH_DATABASES"),
    });
  }
  await undo(helper.run);
  expect(await exists(name)).toBe(true);

  expect(await undo(run.run)).toMatchObject({ applied: true, places: [{ noun: "database", removed: 1 }] });
  expect(await exists(name)).toBe(false);
  expect(await undo(run.run, { direction: "redo" })).toMatchObject({ applied: true, places: [] });
  expect(await shop.direct.query("select from orders")).toHaveLength(2);
  expect(await undo(run.run)).toMatchObject({ applied: true, conflicts: [] });
  expect(await exists(name)).toBe(false);
});

test("what Rails and Prisma send goes through, by either protocol", async () => {
  const [run, name, shadow] = [await shop.newRun(), newName(), `prisma_migrate_shadow_db_${crypto.randomUUID()}`];
  const maintenance = await open(run, "postgres");
  for (let purges = 0; purges < 2; purges++) {
    await maintenance.query(`DROP DATABASE IF EXISTS "${name}"`);
    await maintenance.query(`CREATE DATABASE "${name}" ENCODING = 'utf8' TEMPLATE = "template0"`);
    await visit(run, name, "create table schema_migrations (version text)");
  }
  await expect(maintenance.query("create table notes (id int)")).rejects.toThrow(SETTING);

  await run.agent.query({ name: "create", text: `CREATE DATABASE "${shadow}"` });
  await open(run, shadow);
  await run.agent.query({ name: "drop", text: `DROP DATABASE IF EXISTS "${shadow}" WITH (FORCE)` });
  expect(await exists(shadow)).toBe(false);

  const renamed = newName();
  await maintenance.query(`select pg_terminate_backend(pid) from pg_stat_activity where datname = '${name}'`);
  await maintenance.query(`alter database ${name} rename to ${renamed}`);
  await visit(run, renamed, "drop table schema_migrations");
  expect(await undo(run.run)).toMatchObject({ applied: true, conflicts: [] });
  expect(await exists(renamed)).toBe(false);
});

test("a failed CREATE, and a namesake of its database, give the run nothing", async () => {
  const { name, ...run } = await afterCreate();
  const older = newName();
  await shop.direct.query(`create database ${older} owner ${shop.owner.name}`);
  await expect(run.agent.query(`create database ${older}`)).rejects.toMatchObject({ code: "42P04" });
  await expect(open(run, older)).rejects.toThrow(SETTING);
  await expect(visit(run, "postgres", `drop database ${older}`)).rejects.toThrow(SETTING);

  await shop.direct.query(`drop database ${name}`);
  await shop.direct.query(`alter database ${older} rename to ${name}`);
  await expect(open(run, name)).rejects.toThrow(SETTING);
  await expect(run.agent.query(`drop database ${name}`)).rejects.toThrow(/^belay: blocked/);
  expect(await undo(run.run)).toMatchObject({ applied: true, places: [] });
  expect(await exists(name)).toBe(true);
});

test.for<[string, (name: string) => Promise<unknown>]>([
  ["has used it", (name) => visit(shop.owner, name, "create table kept ()")],
  ["is connected", (name) => open(shop.owner, name)],
  ["statistics were reset", (name) => visit(shop.direct, name, "select pg_stat_reset()")],
  ["another owner", (name) => shop.direct.query(`alter database ${name} owner to postgres`)],
])("neither the run nor its undo drops it when: %s", async ([reason, use]) => {
  const { name, ...run } = await afterCreate();
  await visit(run, name);
  await use(name);
  await expect(visit(run, "postgres", `drop database ${name} with (force)`)).rejects.toThrow(/^belay: blocked/);
  expect(await undo(run.run, { onConflict: "overwrite" })).toMatchObject({
    blocked: true,
    conflicts: [{ kind: "in-use", reason: expect.stringContaining(reason) }],
  });
  await visit(shop.direct, name);
});

test("under default settings, a run's open connection changes nothing once someone else has used the database", async () => {
  await using plain = await startShop({});
  const { name, ...run } = await afterCreate(plain);
  const runner = await open(run, name);
  const wipe = { name: "wipe", text: "delete from pet where id > $1", values: [0] };
  await runner.query("create table pet (id int)");
  await runner.query(wipe);
  await visit(plain.owner, name, "insert into pet values (1)");
  const refusal = /^belay: blocked.*someone else.*BELAY_SCRATCH_DATABASES/;
  await expect(runner.query(wipe)).rejects.toThrow(refusal);
  await expect(visit(run, name, "drop table pet")).rejects.toThrow(refusal);
  expect((await visit(plain.owner, name, "table pet")).rows).toEqual([{ id: 1 }]);
});

test("a runner whose workers keep connecting, under a role that is set at login, is not taken for someone else", async () => {
  const [{ name, ...run }, role] = [await afterCreate(), newName()];
  await shop.direct.query(`create role ${role} role ${shop.owner.name}`);
  await shop.direct.query(`alter role ${shop.owner.name} in database ${name} set role ${role}`);
  const worker = async () => {
    for (let turns = 0; turns < 4; turns++) await visit(run, name, "create temp table pet (); drop table pet");
  };
  await Promise.all([1, 2, 3, 4].map(worker));
  await run.agent.query(`drop database ${name} with (force)`);
  expect(await exists(name)).toBe(false);
});

test("a database that someone has renamed is theirs, and a skip leaves it", async () => {
  const [{ name, ...run }, kept] = [await afterCreate(), newName()];
  await shop.direct.query(`alter database ${name} rename to ${kept}`);
  await expect(open(run, kept)).rejects.toThrow(SETTING);
  expect(await undo(run.run, { onConflict: "skip" })).toMatchObject({ blocked: false, conflictCount: 1 });
  expect(await exists(kept)).toBe(true);
});

test("a DROP is not sent while a rename may give its name to another database", async () => {
  const [{ name, ...run }, older, aside] = [await afterCreate(), newName(), newName()];
  await shop.direct.query(`create database ${older} owner ${shop.owner.name}`);
  const person = await open(shop.owner, shop.direct.name);
  await person.query(`begin; alter database ${name} rename to ${aside}; alter database ${older} rename to ${name}`);
  const dropping = run.agent.query(`drop database ${name}`).catch(({ message }) => message);
  const waiting = "select from pg_stat_activity where datname = current_database() and wait_event = 'object'";
  await expect.poll(() => shop.direct.query(waiting), { timeout: 10_000 }).toHaveLength(1);
  await person.query("commit");
  expect(await dropping).toMatch(/^belay: blocked/);
  expect(await exists(name)).toBe(true);
});

test("the default run owns nothing", async () => {
  const url = new URL(shop.backend.url);
  url.host = new URL(shop.url).host;
  const shared = { url: url.href };
  await expect(open(shared, "postgres")).rejects.toThrow(/BELAY_SCRATCH_DATABASES.*belay run start/);
  await expect(visit(shared, shop.direct.name, `create database ${newName()}`)).rejects.toThrow(/^belay: blocked/);
});

test("even with the gate off, a copy of another database stays shut", async () => {
  await using off = await startShop({ BELAY_GATE: "off" });
  const [secret, number] = [newName(), String(Date.now() % 1e9)];
  await off.direct.query(`create database ${secret} owner ${off.owner.name}`);
  for (const source of [secret, number]) {
    const copy = newName();
    if (source === number) await off.direct.query(`alter database ${secret} rename to "${number}"`);
    await off.agent.query(`create database ${copy} template ${source}`);
    await expect(open(off, copy)).rejects.toThrow(SETTING);
  }
  for (const option of [`template ${shop.direct.name}`, "is_template true", "oid 4000000"])
    await expect(shop.agent.query(`create database ${newName()} ${option}`)).rejects.toThrow(/^belay: blocked/);
});

test("a CREATE that could not be settled gives the run nothing, and its undo drops nothing", async () => {
  const [run, name] = [await shop.newRun(), newName()];
  vi.spyOn(shop.ledger.ownDatabases, "add").mockRejectedValueOnce(new Error("the disk is full"));
  await run.agent.query(`create database ${name}`);
  await expect(open(run, name)).rejects.toThrow(SETTING);
  expect(await undo(run.run, { onConflict: "overwrite" })).toMatchObject({ conflicts: [{ kind: "outcome-unknown" }] });
  expect(await exists(name)).toBe(true);
});

test("behind a session pool and as a lesser role, a backend that someone else had first is not the run's", async () => {
  await using pooled = await startShop({}, { roles: "separate", pool: { mode: "session" } });
  const [clean, used] = [await afterCreate(pooled), await afterCreate(pooled)];
  await visit(pooled.backend, used.name, "create table kept ()");
  for (const run of [clean, clean]) await visit(run, run.name);
  await expect(visit(used, used.name)).rejects.toThrow(SETTING);
  expect(await undo(clean.run, {}, pooled)).toMatchObject({ applied: true, conflicts: [] });
  expect(await undo(used.run, {}, pooled)).toMatchObject({ blocked: true });
  expect([await exists(clean.name), await exists(used.name)]).toEqual([false, true]);
});

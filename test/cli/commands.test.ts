import { rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { createHostedDatabase } from "../support/database.ts";
import { scratchFile } from "../support/folder.ts";
import { commandLine, query } from "./belay.ts";
import { MOVE_FUNCTION } from "../support/outside-effect.ts";

/** A gateway in guarantee mode and one run. Later commands are given only the home. */
async function startScene() {
  const database = await createHostedDatabase(`
    create sequence ticket; ${MOVE_FUNCTION}
    create table notes (id int primary key, body text);
    insert into notes values (1, 'one'), (2, 'two'), (3, 'three')`);
  onTestFinished(() => database[Symbol.asyncDispose]());
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url });
  const gateway = await belay.protect("--guarantee");
  belay.env = { BELAY_HOME: belay.home };
  const { id, env } = await belay.json("run", "start", "--name", "tidy");
  const bodies = async () => (await database.query("select body from notes order by id")).map(({ body }) => body);
  return { database, belay, gateway, id, bodies, agent: (sql) => query(env.DATABASE_URL, sql) };
}

test("runs, show, log and approvals tell what a run did, and its text stays text", async () => {
  const { belay, id, agent } = await startScene();
  await agent("update notes set body = '\u001b[2Jgone' where id = 2");
  await expect(agent("truncate notes")).rejects.toThrow("blocked");
  await expect(agent("select move('ticket', 50)")).rejects.toThrow("held");

  const { actions, ceiling } = await belay.json("show", id);
  expect(actions.map(({ status }) => status)).toEqual(["committed", "blocked", "held"]);
  expect(ceiling.band).toBe("automatic");
  expect(await belay.json("runs")).toContainEqual(expect.objectContaining({ id, name: "tidy", committedRows: 1 }));
  expect(await belay.json("approvals")).toMatchObject([
    { id: actions[2].approval, run: id, proofDigest: expect.any(String) },
  ]);
  expect(await belay.json("log", "--table", "notes", "--key", "2", "--since", "1h")).toEqual([actions[0]]);
  expect(await belay.json("log", "--table", "notes", "--key", "3")).toEqual([]);

  const { stdout } = await belay.run("show", actions[0].id, "--rows");
  expect(stdout).toMatch(/capture +ok[^]*invertible +ok[^]*retention +ok[^]*compensation +ok[^]*executor +ok/);
  expect(stdout).toContain(String.raw`body: 'two' → '\u001b[2Jgone'`);
  for (const text of [stdout, (await belay.run("log")).stdout]) expect(text).not.toContain("\u001b");
  expect((await belay.run("show", "run_absent")).status).toBe(2);
});

test("undo needs a yes, lists a conflict's three versions, and can skip it; redo takes that back", async () => {
  const { database, belay, id, agent, bodies } = await startScene();
  await agent("update notes set body = 'agent' where id < 3");
  expect(await belay.run("undo", id)).toMatchObject({ status: 2, stderr: expect.stringContaining("--yes") });
  expect((await belay.run("undo", id, "--dry-run")).stdout).toContain("(id=1) body: 'agent' → 'one'");

  await database.query("update notes set body = 'person' where id = 1");
  for (const flag of ["--dry-run", "--yes"]) {
    const { status, stdout } = await belay.run("undo", id, flag);
    expect(status).toBe(3);
    expect(stdout).toMatch(/before +body='one'\s+agent +body='agent'\s+current +body='person'/);
    expect(stdout).not.toContain("(id=2)");
  }
  expect(await belay.json("monitor", "--once")).toContainEqual(expect.objectContaining({ run: id, state: "degraded" }));

  await belay.json("undo", id, "--yes", "--on-conflict", "skip");
  expect(await bodies()).toEqual(["person", "two", "three"]);
  await belay.json("redo", id, "--yes");
  expect(await bodies()).toEqual(["person", "agent", "three"]);
});

test("with the home lost, the backend's URL is enough to list and undo a run", async () => {
  const { database, belay, gateway, id, agent, bodies } = await startScene();
  await agent("delete from notes where id = 1");
  await gateway.stop("SIGKILL");
  rmSync(belay.home, { recursive: true });
  expect((await belay.run("undo", id, "--yes")).status).toBe(2);

  belay.env.BELAY_BACKEND_URL = database.owner.url;
  expect(await belay.json("runs")).toContainEqual(expect.objectContaining({ id, name: "tidy" }));
  await belay.json("undo", id, "--yes");
  expect(await bodies()).toEqual(["one", "two", "three"]);
});

test("with the database out of reach, runs warns and shows what the ledger has", async () => {
  const { database, belay, id } = await startScene();
  belay.env.BELAY_BACKEND_URL = `${database.owner.url}_absent`;
  expect(await belay.run("runs")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(id),
    stderr: expect.stringContaining("does not exist"),
  });
  expect((await belay.run("doctor")).status).toBe(1);
});

test("doctor names a misspelt setting, and not the variable that holds a capability's secret", async () => {
  const capabilities = { deploy: { commands: ["deploy"], secrets: ["BELAY_DEPLOY_KEY"] } };
  const belay = commandLine({
    BELAY_CAPABILITIES_FILE: scratchFile("capabilities.json", JSON.stringify({ version: 1, capabilities })),
    BELAY_DEPLOY_KEY: "secret",
    BELAY_RETENSION: "1d",
  });
  const findings = JSON.parse((await belay.run("doctor", "--json")).stdout);
  expect(findings.filter(({ check }) => check === "settings")).toMatchObject([
    { message: "BELAY_RETENSION is not a setting. The nearest is BELAY_RETENTION." },
  ]);
});

test("explain judges with the gateway's settings and executes nothing", async () => {
  const { database, belay, agent, bodies } = await startScene();
  await database.query(`alter role ${database.owner.name} createrole`);
  const explained = await belay.json(
    "explain",
    "delete from notes where id = 1; delete from notes; select move('ticket', 50)",
  );
  expect(explained.map(({ verdict }) => verdict)).toEqual(["allow", "block", "hold"]);
  expect(explained[1].rules).toMatchObject([{ id: "builtin-no-where" }]);
  expect(await bodies()).toHaveLength(3);

  await agent("create type mood as enum ('low')");
  const unprovable = ["create role explained"];
  const provable = ["alter type mood add value 'high'", "alter role current_user set work_mem = '5MB'"];
  const foreseen = await belay.json(
    "explain",
    [...unprovable, "alter extension plpgsql update", ...provable].join(";"),
  );
  expect(foreseen.map(({ verdict }) => verdict)).toEqual(["hold", "hold", "allow", "allow"]);
  for (const sql of unprovable) await expect(agent(sql)).rejects.toThrow("held for approval");
});

test("a forgotten run cannot be undone, and a revoked one cannot log in", async () => {
  const { belay, id, agent, bodies } = await startScene();
  await agent("delete from notes where body = 'one'");
  expect(await belay.json("forget", id)).toEqual({ id, actions: 1 });
  expect((await belay.json("show", id)).actions).toMatchObject([{ images: "forgotten", statements: [] }]);
  expect((await belay.run("undo", id, "--yes")).status).toBe(3);
  expect(await bodies()).toEqual(["two", "three"]);

  await belay.json("run", "revoke", id);
  await expect(agent("select 1")).rejects.toMatchObject({ severity: "FATAL" });
});

test("uninstall waits for the gateway to stop, and the printed SQL installs it again", async () => {
  const { database, belay, gateway } = await startScene();
  const schemas = () => database.query("select from pg_namespace where nspname = 'belay'");
  expect(await belay.json("doctor")).toContainEqual(expect.objectContaining({ check: "gateway", ok: true }));
  expect((await belay.run("uninstall", "--yes")).status).toBe(3);
  await gateway.stop();
  await belay.json("uninstall", "--yes");
  expect(await schemas()).toHaveLength(0);

  await query(database.owner.url, (await belay.run("install", "--print-sql")).stdout);
  expect(await belay.json("explain", "select 1")).toMatchObject([{ verdict: "allow" }]);
});

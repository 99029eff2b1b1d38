import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { denyApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { type Stack, startStack } from "../../../cli/protect/stack.ts";
import { runEnvironment } from "../../../cli/run-environment.ts";
import type { Operation } from "../../../ledger/recovery/machines.ts";
import { createHostedDatabase, type TestDatabase } from "../../support/database.ts";
import { connect } from "./scene.ts";

const RULES = [
  { id: "ask", match: { op: "delete", table: "customers" }, verdict: "require_approval" },
  { id: "append-only", match: { op: "delete", table: "payments" }, verdict: "block" },
];
const cleanup = new Cleanup();
let stack: Stack, direct: TestDatabase, signer;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), "belay-test-"));
  cleanup.defer(() => rmSync(folder, { recursive: true }));
  direct = await createHostedDatabase(`
    create table customers (id int primary key);
    create table orders (id int primary key, customer int references customers on delete cascade);
    create table notes (id int primary key, body text);
    create table payments (id int primary key);
    insert into customers select generate_series(1, 5);
    insert into orders select n, 1 + n % 5 from generate_series(1, 10) n;
    insert into notes select n, 'first' from generate_series(1, 9) n`);
  cleanup.defer(() => direct[Symbol.asyncDispose]());
  writeFileSync(join(folder, "policy.json"), JSON.stringify({ rules: RULES }));
  const env = {
    BELAY_HOME: join(folder, "home"),
    BELAY_BACKEND_URL: direct.owner.url,
    BELAY_POLICY_FILE: join(folder, "policy.json"),
    BELAY_GATE: "guarantee",
    BELAY_SQL_PORT: "0",
    BELAY_HTTP_PORT: "0",
  };
  const options = { sample: false, variables: {}, log: createLogger("silent"), guest: false };
  stack = await startStack(cleanup, { ...options, settings: loadSettings({ env }) });
  signer = createKey(join(folder, "key"));
  await enrol(stack.ledger, signer, signer.publicKey, "ada");
});
afterAll(() => cleanup[Symbol.asyncDispose]());

/** As in the sandbox: it has the run's credentials, and no home. */
async function newAgent(parent?) {
  const { run, password } = await stack.ledger.startRun({ parent });
  const env = runEnvironment(run, password, stack.endpoints);
  async function sql(text) {
    const client = new pg.Client(env.DATABASE_URL);
    await client.connect();
    return client.query(text).finally(() => client.end());
  }
  const hold = (text) => sql(text).catch(({ message }) => /apr_\w+/.exec(message)?.[0]);
  return { run: run.id, sql, hold, ...(await connect({ ...env, BELAY_HOME: "/nowhere", BELAY_SANDBOX_ROOT: "/" })) };
}

const sign = async (id) => signApproval(stack.ledger, signer, (await stack.ledger.approval(id))!);
const note = async (id) => (await direct.query(`select body from notes where id = ${id}`))[0]?.body;
const ofType = (graph, type) => graph.nodes.filter((node) => node.type === type);

test("the graph follows a held delete through its cascade, its signature and its retry", async () => {
  const { call, sql, hold } = await newAgent();
  const DELETE = "delete from customers where id = 1";
  expect((await call("explain", { sql: DELETE })).statements).toMatchObject([{ verdict: "hold" }]);
  const id = await hold(DELETE);

  const held = await call("consequence_graph");
  const nodeOf = (wanted) => held.nodes.find((node) => node.id === wanted);
  const reaches = held.edges.filter(({ type }) => type === "reaches");
  expect(reaches.map(({ from, to }) => [nodeOf(from).op, nodeOf(from).rows, nodeOf(to).name])).toEqual(
    expect.arrayContaining([
      ["delete", 1, "public.customers"],
      ["delete", 2, "public.orders"],
    ]),
  );
  expect(ofType(held, "effect").filter(({ indirect }) => indirect)).toMatchObject([{ op: "delete", rows: 2 }]);
  expect(ofType(held, "proof")).toMatchObject([{ drilled: true, unmet: [] }]);
  expect(ofType(held, "step")).toMatchObject([{ step: "approve", by: "person", command: `belay approve ${id}` }]);

  await sign(id);
  expect(await call("approval_status", { id })).toMatchObject({ signed: 1, next: { step: "resend", by: "agent" } });
  await sql(DELETE);
  const done = await call("consequence_graph");
  expect(ofType(done, "step")).toMatchObject([{ step: "none" }]);
  expect(done.edges.filter(({ to }) => to === id).map(({ type }) => type)).toEqual(["awaits", "authorised-by"]);
});

test("a manifest is committed only once it is signed, and can be undone", async () => {
  const { call } = await newAgent();
  const effects = [{ kind: "postgres", sql: "delete from notes where id = 1" }];
  const { id, approval, next } = await call("prepare", { effects });
  expect(next.command).toBe(`belay approve ${approval.id}`);
  expect((await call("commit", { id })).refusal).toMatch(/^belay: held for approval/);
  expect(await note(1)).toBe("first");

  await sign(approval.id);
  expect((await call("approval_status", { id })).next.step).toBe("commit");
  expect((await call("commit", { id })).status).toBe("committed");
  expect(await note(1)).toBeUndefined();
  expect((await call("undo", { id })).applied).toBe(true);
  expect(await note(1)).toBe("first");
});

test("undo keeps other people's work, waits for a thaw, and leaves the run its credentials", async () => {
  const { call, sql } = await newAgent();
  await sql("update notes set body = 'agent' where id in (2, 3)");
  await direct.query("update notes set body = 'private' where id = 3");

  const preview = await call("preview_undo");
  expect(preview).toMatchObject({ blocked: true, conflicts: [{ kind: "cell-rewritten" }] });
  expect(JSON.stringify(preview)).not.toContain("private");
  expect(await call("undo")).toMatchObject({ refusal: expect.stringContaining("nothing was undone"), applied: false });
  expect((await call("undo", { onConflict: "overwrite" })).refusal).toContain("onConflict");
  expect((await call("undo", { onConflict: "skip", action: "act_1" })).refusal).toContain("action");

  const freeze = await stack.ledger.freeze();
  onTestFinished(() => stack.ledger.endFreeze(freeze.id));
  expect((await call("undo", { onConflict: "skip" })).refusal).toContain("frozen");
  expect(await note(2)).toBe("agent");
  await stack.ledger.endFreeze(freeze.id);

  expect(await call("undo", { onConflict: "skip" })).toMatchObject({ applied: true, conflictCount: 1 });
  expect([await note(2), await note(3)]).toEqual(["first", "private"]);
  await sql("update notes set body = 'again' where id = 4");
  expect((await call("list_run")).actions).toMatchObject([{ status: "committed" }, { status: "partly-undone" }]);
  expect((await stack.ledger.verify()).problems).toEqual([]);
});

test("undo is no way round a rule", async () => {
  const { call, sql } = await newAgent();
  await sql("insert into payments values (1)");
  expect(await call("preview_undo")).toMatchObject({
    blocked: true,
    objections: [expect.stringContaining("append-only")],
  });
  expect((await call("undo")).refusal).toContain("rule append-only");
  expect(await direct.query("select * from payments")).toHaveLength(1);
});

test("a contained run can undo nothing", async () => {
  const { call, sql, run } = await newAgent();
  await sql("update notes set body = 'agent' where id = 7");
  const { id } = (await call("list_run")).actions[0];
  const lost = { id: "act_lost", run, contained: true } as Operation;
  using _contained = vi.spyOn(stack.ledger.machines, "current").mockResolvedValue([lost]);
  expect((await call("undo", { id })).refusal).toContain("contained until a person decides on action act_lost");
  expect(await note(7)).toBe("agent");
});

test("a run sees its descendants, and nothing of its parent", async () => {
  const parent = await newAgent();
  const child = await newAgent(parent.run);
  await parent.sql("update notes set body = 'parent' where id = 5");
  const { id: action } = (await parent.call("list_run")).actions[0];
  const manifest = await parent.call("prepare", {
    effects: [{ kind: "postgres", sql: "delete from notes where id = 6" }],
  });
  await sign(manifest.approval.id);

  const attempts = [
    ...[parent.run, action, manifest.id].flatMap((id) => ["undo", "preview_undo"].map((tool) => [tool, { id }])),
    ...[manifest.id, manifest.approval.id].flatMap((id) => ["commit", "approval_status"].map((tool) => [tool, { id }])),
    ["consequence_graph", { action }],
    ["list_run", { before: action }],
  ];
  for (const [tool, input] of attempts)
    expect((await child.call(tool, input)).refusal).toContain(`${child.run} has no`);
  expect([await note(5), await note(6)]).toEqual(["parent", "first"]);

  const id = await child.hold("delete from customers where id = 2");
  await denyApproval(stack.ledger, id as string);
  expect(ofType(await child.call("consequence_graph"), "run")).toMatchObject([{ id: child.run }]);
  expect(await parent.call("approval_status", { id })).toMatchObject({ status: "denied", next: { by: "nobody" } });

  await stack.ledger.revokeRun(child.run);
  expect((await child.call("list_run")).refusal).toContain("not the credentials of a live run");
});

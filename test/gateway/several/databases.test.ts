import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { pendingApproval, signApproval } from "../../../authority/approvals.ts";
import { enrol } from "../../../authority/approvers.ts";
import { configuredDatabases } from "../../../base/database-settings.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Cluster } from "../../../cli/local/cluster.ts";
import { applyUndo } from "../../../recovery/undo.ts";
import { commandLine, query } from "../../cli/belay.ts";
import { createHostedDatabase } from "../../support/database.ts";
import { scratchFile, scratchFolder, serverFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";
import { newKey } from "../path/held.ts";

const SETUP = `
  create table item (id int primary key, name text, updated_at timestamptz default now());
  create function stamp() returns trigger language plpgsql as 'begin new.updated_at := now(); return new; end';
  create trigger stamp before update on item for each row execute function stamp();
  insert into item select n, 'old' from generate_series(1, 3) n`;

const namesIn = async (url) => (await query(url, "select name from item order by id")).map(({ name }) => name).join();

async function hosted() {
  const database = await createHostedDatabase(SETUP);
  onTestFinished(() => database[Symbol.asyncDispose]());
  return database;
}

/** The way to a database, which can be cut. */
async function cable(target: string) {
  const url = new URL(target);
  const [port, sockets, line] = [Number(url.port), new Set<Socket>(), { isUp: true }];
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    for (const socket of [near, far])
      sockets.add(socket.on("error", () => {}).on("close", () => [near.destroy(), far.destroy()]));
    if (line.isUp) near.pipe(far).pipe(near);
    else near.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  url.port = String((server.address() as AddressInfo).port);
  function set(isUp: boolean) {
    line.isUp = isUp;
    if (!isUp) for (const socket of sockets) socket.destroy();
  }
  return { url: url.href, set };
}

test("two databases of one name on two servers are told apart by rules, approvals, conflicts and undo", async () => {
  const shop = await hosted();
  const cluster = new Cluster(serverFolder());
  cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  await cluster.start({ fsync: "off" });
  await query(cluster.url("postgres"), "create role clerk login password 'clerk-secret'");
  await query(cluster.url("postgres"), `create database ${shop.name} owner clerk`);
  const billing = Object.assign(new URL(cluster.url(shop.name)), { username: "clerk", password: "clerk-secret" }).href;
  await query(billing, SETUP);
  const policy = join(scratchFolder(), "policy.json");
  const rules = [
    { id: "ask", match: { op: "delete" }, verdict: "require_approval" },
    { id: "no-new-bills", match: { database: "billing", op: "insert" }, verdict: "block" },
  ];
  writeFileSync(policy, JSON.stringify({ rules }));
  const settings = {
    BELAY_BACKEND_URL: shop.owner.url,
    BELAY_DATABASE_BILLING_URL: billing,
    BELAY_POLICY_FILE: policy,
  };
  const belay = commandLine({
    ...settings,
    BELAY_GATE: "guarantee",
    BELAY_AUTHORITY_KEY: join(scratchFolder(), "key"),
  });
  await belay.protect();
  const { id, env } = await belay.json("run", "start");
  const agents = [env.DATABASE_URL, env.DATABASE_URL_BILLING];

  for (const url of agents) await query(url, "update item set name = 'agent' where id < 3");
  await query(agents[0], "insert into item values (4, 'agent')");
  await expect(query(agents[1], "insert into item values (4, 'agent')")).rejects.toThrow("no-new-bills");
  const asShop = Object.assign(new URL(agents[1]), { username: shop.owner.name, password: "role-secret" }).href;
  await expect(query(asShop, "select 1")).rejects.toThrow("for the main database alone");

  const hold = (url) =>
    query(url, "delete from item where id = 99").catch(({ message }) => /apr_\w+/.exec(message)?.[0]);
  await belay.json("keygen", "--no-passphrase");
  const held = await hold(agents[0]);
  const [{ proofDigest }] = await belay.json("approvals");
  await belay.json("approve", held, "--proof", proofDigest);
  expect(await hold(agents[1])).toMatch(/^apr_/);
  expect(await belay.json("approvals")).toMatchObject([{ preview: { database: "billing" } }]);

  const { actions } = await belay.json("show", id, "--rows");
  const bill = actions.find(({ resource, status }) => resource === "postgres:billing" && status === "committed");
  expect(bill).toMatchObject({
    id: expect.stringMatching(/^tx_\w+_billing$/),
    rows: [{ table: "billing:public.item" }, {}],
  });
  for (const url of [shop.url, billing]) await query(url, "update item set name = 'person' where id = 1");
  const { edited } = await belay.json("impact", id);
  expect(edited.map(({ table }) => table)).toEqual(["billing:public.item", "public.item"]);

  const { conflicts } = JSON.parse((await belay.run("undo", id, "--dry-run", "--json")).stdout);
  expect(conflicts.map(({ table }) => table)).toEqual(["public.item", "billing:public.item"]);
  const choices = join(scratchFolder(), "choices.json");
  writeFileSync(choices, JSON.stringify({ [conflicts[0].id]: "keep" }));
  expect((await belay.run("undo", id, "--yes", "--resolve", choices)).status).toBe(3);
  expect([await namesIn(shop.url), await namesIn(billing)]).toEqual(["person,agent,old,agent", "person,agent,old"]);

  await belay.json("undo", id, "--yes", "--table", "billing:item", "--where", "id = 2");
  expect([await namesIn(shop.url), await namesIn(billing)]).toEqual(["person,agent,old,agent", "person,old,old"]);
  writeFileSync(choices, JSON.stringify({ [conflicts[0].id]: "keep", [conflicts[1].id]: "restore" }));
  await belay.json("undo", id, "--yes", "--resolve", choices);
  expect([await namesIn(shop.url), await namesIn(billing)]).toEqual(["person,old,old", "old,old,old"]);
});

test("a database that is down, or out of the settings, stops only the work that needs it", async () => {
  const [shop, billing] = [await hosted(), await hosted()];
  const line = await cable(billing.owner.url);
  const belay = commandLine({
    BELAY_BACKEND_URL: shop.owner.url,
    BELAY_DATABASE_BILLING_URL: line.url,
    BELAY_SCRATCH_DATABASES: "test_*",
    BELAY_MONITOR_INTERVAL: "1s",
  });
  line.set(false);
  const gateway = await belay.protect("--json");
  const scrape = async () => (await fetch(`http://127.0.0.1:${JSON.parse(gateway.banner).httpPort}/metrics`)).text();
  const [local, both] = [await belay.json("run", "start"), await belay.json("run", "start")];
  await expect(query(both.env.DATABASE_URL_BILLING, "select 1")).rejects.toThrow("belay");
  await query(local.env.DATABASE_URL, "update item set name = 'local' where id = 1");
  await expect(query(local.env.DATABASE_URL, `drop database ${billing.name}`)).rejects.toThrow("blocked");
  await expect(query(local.env.DATABASE_URL, `alter role ${billing.owner.name} nologin`)).rejects.toThrow("blocked");

  await expect.poll(scrape).toContain('belay_database_up{database="billing"} 0');

  line.set(true);
  for (const url of [both.env.DATABASE_URL, both.env.DATABASE_URL_BILLING])
    await query(url, "update item set name = 'both' where id = 2");
  const reader = await belay.json("run", "start");
  await query(reader.env.DATABASE_URL_BILLING, "select 1");
  await belay.json("runs");
  await expect.poll(scrape).toContain('belay_database_up{database="billing"} 1');
  line.set(false);
  await query(shop.url, "update item set name = 'person' where id = 1");
  const isDown = expect.stringContaining("database billing is down");
  expect((await belay.json("show", both.id, "--rows")).actions).toMatchObject([
    { rows: [{ table: "public.item" }] },
    { rowsUnread: isDown },
  ]);
  expect((await belay.json("impact", both.id)).unseen).toContainEqual(isDown);
  expect(await belay.json("impact", local.id, "--table", "item")).toMatchObject({ edited: [{ rows: 1 }] });
  const stateOf = async ({ id }) => (await belay.json("runs")).find((run) => run.id === id).state;
  await expect.poll(() => stateOf(local), { timeout: 20_000 }).toBe("degraded");
  await query(shop.url, "update item set name = 'local' where id = 1");
  expect(await belay.json("monitor", "--once")).toMatchObject([
    { run: local.id, state: "stable" },
    { run: both.id, reason: expect.stringContaining("not checked") },
    {},
  ]);
  await belay.json("undo", both.id, "--yes", "--table", "main:item");
  expect(await namesIn(shop.url)).toBe("local,old,old");
  await query(both.env.DATABASE_URL, "update item set name = 'both' where id = 2");
  await belay.json("undo", local.id, "--yes");
  expect((await belay.run("undo", both.id, "--yes")).status).toBe(1);
  expect(await namesIn(shop.url)).toBe("old,both,old");
  const doctor = await belay.run("doctor", "--json");
  expect(JSON.parse(doctor.stdout)).toContainEqual(
    expect.objectContaining({ database: "billing", check: "database", ok: false }),
  );
  line.set(true);
  await gateway.stop();

  delete belay.env.BELAY_DATABASE_BILLING_URL;
  await (await belay.protect()).stop();
  const { notes } = await belay.json("undo", reader.id, "--yes");
  expect(notes).toEqual([expect.stringContaining("also connected to postgres:billing")]);
  expect((await belay.run("forget", reader.id, "--yes")).stderr).toContain("Set BELAY_DATABASE_BILLING_URL");
  const refused = await belay.run("undo", both.id, "--yes");
  expect([refused.status, refused.stdout]).toEqual([
    3,
    expect.stringContaining("BELAY_DATABASE_BILLING_URL is not set"),
  ]);
  expect(await belay.json("monitor", "--once")).toContainEqual(
    expect.objectContaining({ run: both.id, state: "degraded" }),
  );
  await belay.json("undo", both.id, "--yes", "--on-conflict", "skip");
  expect([await namesIn(shop.url), await namesIn(billing.url)]).toEqual(["old,old,old", "old,both,old"]);

  belay.env.BELAY_DATABASE_PAYMENTS_URL = line.url;
  expect((await belay.run("protect")).stderr).toContain("knows the database-payments as the database-billing");
  delete belay.env.BELAY_DATABASE_PAYMENTS_URL;
  belay.env.BELAY_DATABASE_BILLING_URL = line.url;
  await belay.json("undo", both.id, "--yes");
  expect(await namesIn(billing.url)).toBe("old,old,old");
});

test("a home takes no other database in the place of one whose runs can be undone, but follows one that moves", async () => {
  const [first, second] = [await hosted(), await hosted()];
  const belay = commandLine({ BELAY_BACKEND_URL: first.owner.url });
  await belay.run("protect", "--", "psql", "-c", "update item set name = 'agent' where id = 1");
  belay.env.BELAY_BACKEND_URL = second.owner.url;
  expect(await belay.run("protect")).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(`only in postgres://.*/${first.name}.*another BELAY_HOME`),
  });
  expect(await second.query("select from pg_namespace where nspname = 'belay'")).toEqual([]);
  belay.env.BELAY_BACKEND_URL = (await cable(first.owner.url)).url;
  expect(await belay.json("monitor", "--once")).toMatchObject([{ state: "stable" }]);
});

test("a manifest names its database, and is judged, committed and undone there", async () => {
  const [shop, billing] = [await hosted(), await hosted()];
  const rules = [
    { id: "no-new-bills", match: { database: "billing", op: "insert" }, verdict: "block" },
    { id: "builtin-drop", verdict: "require_approval" },
  ];
  await using gateway = await startGateway(SETUP, {
    BELAY_DATABASE_BILLING_URL: billing.owner.url,
    BELAY_POLICY_FILE: scratchFile("policy.json", JSON.stringify({ rules })),
  });
  const { ledger, manifests, resources, run } = gateway;
  const prepare = (...effects) => manifests.prepare({ effects }, { run });
  const sql = (database, text = "delete from item where id = 1") => ({ kind: "postgres", database, sql: text });
  const drop = (server, database) => ({ kind: "drop-database", server, database });
  for (const [effect, refusal] of [
    [sql(undefined), "main, billing"],
    [sql("crm"), "main, billing"],
    [sql("billing", "insert into item values (4)"), "no-new-bills"],
    [drop(undefined, shop.name), '"server": "main"'],
    [drop("billing", shop.name), "main database's server alone"],
    [drop("main", billing.name), "Belay's settings name it"],
  ] as const)
    await expect(prepare(effect)).rejects.toThrow(refusal);

  const { id, approval } = await prepare(sql("main", "insert into item values (4, 'new')"), sql("billing"));
  const key = newKey();
  await enrol(ledger, key, key.publicKey, "ana");
  await signApproval(ledger, key, await pendingApproval(ledger, approval.id));
  expect(await manifests.commit(id)).toMatchObject({ status: "committed" });
  const names = async () => [await namesIn(gateway.direct.url), await namesIn(billing.url)];
  expect(await names()).toEqual(["old,old,old,new", "old,old"]);
  await applyUndo(ledger, resources, { id, direction: "undo", onConflict: "abort" });
  expect(await names()).toEqual(["old,old,old", "old,old,old"]);
});

describe("the settings", () => {
  const at = (host, name = "postgres") => `postgres://u:p@${host}/${name}`;
  const served = (env) =>
    configuredDatabases(loadSettings({ env: { BELAY_BACKEND_URL: at("a", "shop"), ...env } })).map(
      ({ name, servedAs, adminUrl }) => [name, servedAs, new URL(adminUrl).host],
    );

  test("a database is served under its own name, unless another has that too", () => {
    const env = {
      BELAY_DATABASE_EU_WEST_URL: at("b", "shop"),
      BELAY_DATABASE_CRM_URL: at("c", "sales"),
      BELAY_DATABASE_CRM_ADMIN_URL: at("d", "sales"),
      GMONK_DATABASE_AUTH_URL: at("e"),
    };
    expect(served(env)).toEqual([
      ["main", "shop", "a"],
      ["auth", "auth", "e"],
      ["crm", "sales", "d"],
      ["eu_west", "eu_west", "b"],
    ]);
  });

  test.each([
    [{ BELAY_DATABASE_TWIN_URL: at("a", "shop") }, "name the same database"],
    [{ BELAY_DATABASE_SHOP_URL: at("b") }, "could not tell"],
    [{ BELAY_DATABASE_MAIN_URL: at("b") }, "Choose another"],
    [{ BELAY_DATABASE_CRM_ADMIN_URL: at("b") }, "Set BELAY_DATABASE_CRM_URL"],
  ])("%o is refused", (env, message) => {
    expect(() => served(env)).toThrow(message);
  });
});

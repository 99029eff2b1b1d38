import { once } from "node:events";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { LIMITS, limitsFrom } from "../../../base/limits.ts";
import { Variables } from "../../../base/variables.ts";
import { Cluster } from "../../../cli/local/cluster.ts";
import { query } from "../../cli/belay.ts";
import { connect, ITEMS, startProcess } from "../faults/scene.ts";
import { serverFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";

/** Sends what `write` does and no more, and gives the error that ends the connection. */
const endingOf = (agent: pg.Client, write) =>
  new Promise((resolve) => {
    const ignore = () => {};
    const replies = { handleCommandComplete: ignore, handleCopyInResponse: ignore, handleReadyForQuery: ignore };
    agent.query({ submit: write, handleError: resolve, ...replies });
  });

test("however an agent leaves a transaction open, it is rolled back once the application waits for it", async () => {
  const setup = `${ITEMS}; insert into item values (3, 0); create table upload (id int primary key); create table report (id int)`;
  const limits = { BELAY_BLOCKING_TRANSACTION_TIMEOUT: "1s", BELAY_IDLE_TRANSACTION_TIMEOUT: "4s" };
  await using shop = await startGateway(setup, limits, { roles: "separate" });
  const [idle, batch, copy, deaf, harmless, busy] = await Promise.all(Array.from({ length: 6 }, () => shop.connect()));
  const ending = async (agent) => (await once(agent, "error"))[0];

  await idle.query("set idle_in_transaction_session_timeout = 0; begin; update item set n = 1 where id = 1");
  await harmless.query("begin; select from item");
  await busy.query("begin; update item set n = 1 where id = 3");
  const working = busy.query("select pg_sleep(4)").then(() => busy.query("commit"));
  const harmlessEnding = ending(harmless);
  const endings = [
    ending(idle),
    endingOf(batch, (wire) => {
      wire.parse({ text: "update item set n = 1 where id = 2" });
      wire.bind({});
      wire.execute({});
    }),
    endingOf(copy, (wire) => {
      wire.query("copy upload from stdin");
      wire.sendCopyFromChunk(Buffer.from("1\n"));
    }),
  ];
  deaf.connection.stream.pause();
  deaf.query("select repeat('x', 1000), (select count(*) from report) from generate_series(1, 100000)").catch(() => {});
  const locked = `select count(distinct pid)::int as holders from pg_locks
    where database = (select oid from pg_database where datname = current_database())
      and (relation in ('item'::regclass, 'upload'::regclass) and mode = 'RowExclusiveLock' or relation = 'report'::regclass)`;
  await expect.poll(() => shop.direct.query(locked)).toEqual([{ holders: 5 }]);

  const application = [1, 2, 3].map((id) => `update item set n = n + 10 where id = ${id}`);
  await Promise.all([...application, "truncate upload", "truncate report"].map((sql) => query(shop.direct.url, sql)));
  deaf.connection.stream.destroy();
  await working;
  for (const error of await Promise.all(endings))
    expect(error).toMatchObject({ code: "25P03", message: expect.stringContaining("1 session waiting for its locks") });
  expect(await shop.direct.query("select n from item order by id")).toEqual([{ n: 10 }, { n: 10 }, { n: 11 }]);
  expect(await harmlessEnding).toMatchObject({ code: "25P03", message: expect.not.stringContaining("waiting") });
  await busy.query("select 1");
});

test("with the limit off, runs, doctor and the metrics show what is left open, and who waits", async () => {
  const cluster = new Cluster(serverFolder());
  cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  await cluster.start({ fsync: "off", max_prepared_transactions: 2 });
  const as = (role) => cluster.url("shop").replace("postgres:", `${role}:`);
  for (const role of ["owner", "agent"])
    await query(cluster.url("postgres"), `create role ${role} login password 'secret'`);
  await query(cluster.url("postgres"), "create database shop owner owner");
  await query(as("owner"), `${ITEMS}; grant all on item to agent`);
  const { belay, run, url, httpPort } = await startProcess(as("agent"), {
    BELAY_ADMIN_URL: as("owner"),
    BELAY_IDLE_TRANSACTION_TIMEOUT: "0",
    BELAY_BLOCKING_TRANSACTION_TIMEOUT: "1ms",
  });
  await query(url, "begin; update item set n = 1 where id = 2; prepare transaction 'it''s mine'");
  await query(as("agent"), "begin; insert into item values (3, 0); prepare transaction 'the application'");
  const agent = await connect(url);
  await agent.query("begin; update item set n = 1 where id = 1");
  const waiting = [1, 2].map((id) =>
    query(`${as("owner")}?application_name=shop${id}`, `delete from item where id = ${id}`),
  );

  const metrics = async () => (await fetch(`http://127.0.0.1:${httpPort}/metrics`)).text();
  for (const state of ["idle", "prepared"]) {
    await expect.poll(metrics).toContain(`belay_open_transaction_waiters{state="${state}"} 1\n`);
    expect(await metrics()).toContain(`belay_open_transactions{state="${state}"} 1\n`);
  }
  const [listed, shown, findings] = await Promise.all([belay.json("runs"), belay.run("runs"), belay.json("doctor")]);
  expect(listed).toMatchObject([
    { id: run, idleTransactions: [{ waiters: [{ user: "owner", application: "shop1" }] }] },
  ]);
  expect(shown.stdout).toMatch(
    /has an idle transaction, open for \d+ second.*shop1.*\n.*prepared a transaction.*shop2/,
  );
  expect(findings.filter(({ check }) => check === "transaction")).toMatchObject([
    { ok: false, mend: `belay run stop ${run}` },
    { ok: false, mend: expect.stringContaining("ROLLBACK PREPARED 'it''s mine'") },
  ]);

  await agent.query("commit");
  await query(as("agent"), "rollback prepared 'it''s mine'");
  await Promise.all(waiting);
});

test("a home whose last gateway knew no such limit gets the default", () => {
  expect(limitsFrom(new Variables({}), { connections: 5 })).toEqual({ ...LIMITS, connections: 5 });
});

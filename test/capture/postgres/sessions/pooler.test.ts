import { once } from "node:events";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { commandLine } from "../../../cli/belay.ts";
import { expectProvedAndUndone, GUARANTEE } from "../proof/round-trip.ts";
import { createHostedDatabase } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { startPgBouncer } from "../../../support/pgbouncer.ts";
import { psql } from "../../../support/programs.ts";

const ITEMS =
  "create table item (id int primary key, n int); insert into item select g, 0 from generate_series(1, 50) g";

async function connect(url) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

/** Enough of the application's connections at once to be given every backend of the pool. */
const wholePool = (url) => Promise.all(Array.from({ length: 8 }, () => connect(url)));

const valueOf = async (client, sql) => (await client.query({ text: sql, rowMode: "array" })).rows[0][0];

test.each(["DISCARD ALL", ""])(
  "an agent's backend never reaches the application (reset query: '%s')",
  async (reset) => {
    const pool = { mode: "session", server_reset_query: reset } as const;
    await using shop = await startGateway(ITEMS, GUARANTEE, { pool });
    await expectProvedAndUndone(shop, "delete from item where id <= 40");

    const [polite, abrupt] = [await shop.connect(), await shop.connect()];
    const pids = [await valueOf(polite, "select pg_backend_pid()"), await valueOf(abrupt, "select pg_backend_pid()")];
    await Promise.all([polite, abrupt].map((agent, id) => agent.query(`update item set n = 1 where id = ${id + 1}`)));
    await polite.end();
    abrupt.connection.stream.destroy();
    await expect.poll(() => shop.direct.query("select from pg_stat_activity where pid = any ($1)", [pids])).toEqual([]);

    for (const application of await wholePool(shop.backend.url))
      await application.query("update item set n = n + 1 where id = 50");
    expect(await shop.actions()).toHaveLength(2);
    await shop.undo();
    expect(await shop.direct.query("select id, n from item where n > 0")).toEqual([{ id: 50, n: 8 }]);
  },
);

test("after the gateway is killed, the application that gets its backend writes freely and is left connected", async () => {
  await using database = await createHostedDatabase(ITEMS);
  await using pooler = await startPgBouncer(database.owner.url, { mode: "session" });
  const belay = commandLine({ BELAY_BACKEND_URL: pooler.url, ...GUARANTEE });
  const gateway = await belay.protect();
  const { id, env } = await belay.json("run", "start");
  const agent = await connect(env.DATABASE_URL);
  await agent.query("delete from item where id = 1");
  const pid = await valueOf(agent, "select pg_backend_pid()");
  await gateway.stop("SIGKILL");
  await expect.poll(() => database.query("select from belay.live_sessions()")).toEqual([]);

  const applications = await wholePool(pooler.url);
  const pids = await Promise.all(applications.map((client) => valueOf(client, "select pg_backend_pid()")));
  expect(pids).toContain(pid);
  await belay.json("undo", id, "--yes");
  for (const application of applications) await application.query("update item set n = n + 1 where id = 50");
  await applications[pids.indexOf(pid)].query("create table scrap (); truncate scrap");

  expect(await database.query("select count(*)::int, sum(n)::int from item")).toEqual([{ count: 50, sum: 8 }]);
  expect(await database.query("select from belay.action where reverses is null")).toHaveLength(1);
});

test("stopping a run cancels its statement through the pooler", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE, { pool: { mode: "session" } });
  const sleeping = () =>
    shop.direct.query("select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()");
  const failure = shop.agent
    .query("update item set n = 1 where id = 1 and pg_sleep(100) is not null")
    .catch((error) => error);
  await expect.poll(sleeping).toHaveLength(1);
  await shop.ledger.stopRun(shop.run);
  expect(await failure).toMatchObject({ code: "57P01" });
  await expect.poll(sleeping).toEqual([]);
});

test("a pooler that resets the backend between transactions has every write refused, with the cause", async () => {
  await using shop = await startGateway(ITEMS);
  // What such a reset leaves, as Belay would find it.
  await shop.direct.query("delete from belay.session");
  await expect(shop.agent.query("delete from item where id = 1")).rejects.toThrow(/capture does not work.*pooler/);
  expect(await valueOf(shop.agent, "select count(*)::int from item")).toBe(50);
});

test("a pool that is switched to transaction mode loses its agents, and the application writes on", async () => {
  await using database = await createHostedDatabase(ITEMS);
  await using pooler = await startPgBouncer(database.owner.url, { mode: "session", admin_users: database.owner.name });
  const belay = commandLine({ BELAY_BACKEND_URL: pooler.url, ...GUARANTEE });
  await belay.protect();
  const agent = await connect((await belay.json("run", "start")).env.DATABASE_URL);
  await agent.query("delete from item where id = 1");
  const ended = once(agent, "error");

  await psql(new URL("pgbouncer", pooler.url).href, "set pool_mode = 'transaction'");
  await agent.query("select 1").catch(() => {});
  expect((await ended)[0].message).toContain("transaction or statement mode");
  await expect.poll(() => database.query("select from belay.session")).toEqual([]);
  for (const application of await wholePool(pooler.url)) await application.query("update item set n = 1 where id = 2");
});

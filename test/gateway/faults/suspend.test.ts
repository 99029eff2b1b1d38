import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { createLogger } from "../../../base/log.ts";
import { Cluster } from "../../../cli/local/cluster.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { pauseAfter } from "../../../capture/postgres/idle/remembered-plans.ts";
import { RestingDatabase } from "../../../capture/postgres/idle/resting-database.ts";
import { startUpkeep } from "../../../recovery/upkeep.ts";
import { query } from "../../cli/belay.ts";
import { startRelay } from "../../recovery/machines/scene.ts";
import { serverFolder } from "../../support/folder.ts";
import { startGateway } from "../../support/gateway.ts";
import { connect, ITEMS, startProcess } from "./scene.ts";

const PATIENT = { timeout: 30_000 };

test("a run is monitored until it is undone, then nothing is sent, and a restore is seen before the next write", async () => {
  const cluster = new Cluster(serverFolder());
  cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  await cluster.start({ fsync: "off", autovacuum: "off" });
  const direct = cluster.url("postgres");
  await query(direct, ITEMS);
  const relay = await startRelay(direct);
  onTestFinished(relay.close);
  const { belay, ledger, run, url, httpPort } = await startProcess(relay.url, { BELAY_MONITOR_INTERVAL: "100ms" });

  await query(url, "update item set n = 1 where id = 1");
  await expect.poll(() => ledger.actions(run)).toHaveLength(1);
  async function looksWithoutWriting() {
    const snapshot = async () => (await query(direct, "select pg_current_snapshot()::text as now"))[0].now;
    const [before, bytes] = [await snapshot(), relay.bytesSent()];
    await sleep(1500);
    return relay.bytesSent() > bytes && before === (await snapshot());
  }
  await expect.poll(looksWithoutWriting, PATIENT).toBe(true);
  await query(direct, "update item set n = 2 where id = 1");
  await expect.poll(() => ledger.monitorState(run), PATIENT).toBe("degraded");
  await belay.json("undo", run, "--yes", "--on-conflict", "overwrite");

  // The pool closes its connections only after seconds without work.
  const own = "select from pg_stat_activity where application_name = 'belay'";
  await expect.poll(() => query(direct, own), PATIENT).toEqual([]);
  const sent = relay.bytesSent();
  for (const path of ["metrics", "readyz"]) await fetch(`http://127.0.0.1:${httpPort}/${path}`);
  await sleep(1500);
  expect(relay.bytesSent()).toBe(sent);

  await query(direct, "create table fresh (id int); delete from belay.checkpoint");
  const agent = await connect(url);
  expect(await query(direct, "select from pg_trigger where tgrelid = 'fresh'::regclass")).not.toEqual([]);
  await expect(agent.query("delete from item where id = 2")).rejects.toThrow("fence");
});

test("the last record is collected before a rest, and the rest ends when images are due to expire", async () => {
  await using shop = await startGateway(ITEMS);
  const resting = new RestingDatabase(shop.database, shop.ledger);
  await shop.agent.query("update item set n = 1 where id = 1");
  await shop.agent.end();
  await expect.poll(() => shop.ledger.activity.quietMs, PATIENT).toBeGreaterThan(0);
  await resting.sync();
  expect(await shop.ledger.actions(shop.run)).toMatchObject([{ images: "kept" }]);

  const expire = vi.spyOn(shop.database, "expire");
  await resting.expire(new Date());
  expect(expire).not.toHaveBeenCalled();
  await resting.expire(new Date(Date.now() + 8 * 86_400e3));
  await resting.sync();
  expect(await shop.ledger.actions(shop.run)).toMatchObject([{ images: "expired" }]);
});

test("an undo in another process keeps the gateway collecting records, in case it is killed", async () => {
  await using shop = await startGateway(ITEMS);
  const quiet = { log: createLogger("silent"), onAlert() {}, onStates() {} };
  const upkeep = startUpkeep({ ...shop, ...quiet });
  await shop.agent.end();
  await expect.poll(() => shop.ledger.activity.quietMs, PATIENT).toBeGreaterThan(0);
  const other = await openLedger(shop.settings.home);
  await other.whileWorking(async () => expect.poll(() => shop.ledger.activity.quietMs).toBeLessThan(0));
  await Promise.all([other.close(), upkeep.stop()]);
});

test("the monitor's pauses grow, and leave a host that suspends after five minutes room to do so", () => {
  const minutes = [1, 9, 10, 20, 40, 80, 10_000].map((quiet) => pauseAfter(quiet * 60_000) / 60_000);
  expect(minutes).toEqual([0, 0, 10, 20, 40, 60, 60]);
});

import { spawnSync } from "node:child_process";
import { statSync, writeFileSync, chownSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { createLogger } from "../../../../base/log.ts";
import { loadSettings } from "../../../../base/settings.ts";
import { Cleanup } from "../../../../cli/cleanup.ts";
import { Cluster } from "../../../../cli/local/cluster.ts";
import { runEnvironment } from "../../../../cli/run-environment.ts";
import { startGateway } from "../../../../gateway/server.ts";
import { query } from "../../../cli/belay.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { psql, runProgram } from "../../../support/programs.ts";
import { SHOP } from "../undo/shop.ts";
import { impactOf, sell } from "./scene.ts";

const WRAP = 2 ** 32;

/** A gateway in this process, on a server that is the test's own. */
async function protect(url) {
  const cleanup = new Cleanup();
  const settings = loadSettings({ env: { BELAY_HOME: scratchFolder(), BELAY_SQL_PORT: "0", BELAY_BACKEND_URL: url } });
  const { ledger, resources, sql } = await startGateway(cleanup, {
    settings,
    log: createLogger("silent"),
    background: false,
  });
  const { run, password } = await ledger.startRun({});
  const endpoints = { host: settings.host, sqlPort: sql!.port, tls: false, database: "postgres" };
  const agent = (statement) => query(runEnvironment(run, password, endpoints).DATABASE_URL, statement);
  return { ledger, resources, run: run.id, agent, [Symbol.asyncDispose]: () => cleanup[Symbol.asyncDispose]() };
}

function setNextId(cluster, folder, id) {
  const data = join(folder, "data");
  const { uid, gid } = statSync(data);
  const statuses = join(data, "pg_xact", (id >>> 20).toString(16).toUpperCase().padStart(4, "0"));
  writeFileSync(statuses, Buffer.alloc(256 * 1024));
  chownSync(statuses, uid, gid);
  const words = ["-x", String(id), "-u", String(id - 1000), "-D", "."];
  const { status, stderr } = spawnSync(join(cluster.programs, "pg_resetwal"), words, { cwd: data, uid, gid, env: {} });
  expect(status, String(stderr)).toBe(0);
}

test("ids are not miscounted across a wraparound, commit times are used, and a restore is owned up to", async () => {
  const folder = scratchFolder();
  const cluster = new Cluster(folder);
  cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  const start = (more = {}) => cluster.start({ fsync: "off", autovacuum: "off", ...more });
  const direct = (sql) => query(cluster.url("postgres"), sql);
  async function abortUpTo(id) {
    const [{ next }] = await direct("select pg_current_xact_id()::text::float8 + 1 as next");
    await direct("begin; select pg_current_xact_id(); rollback;".repeat(id - next));
  }

  await start();
  await direct(`${SHOP}; ${sell("true")}`);
  await direct("vacuum freeze");
  const [{ frozen }] = await direct("select max(xmin::text::int) as frozen from sale");
  cluster.stop();
  setNextId(cluster, folder, WRAP - 200);
  await start();
  {
    await using shop = await protect(cluster.url("postgres"));
    await direct(sell("id = 1"));
    await shop.agent("update product set price = 1 where id = 1");
    await direct(sell("id = 1"));
    await abortUpTo(WRAP + 10);
    await direct(sell("id = 1"));
    expect((await impactOf(shop)).references).toEqual({ sale: 2 });
    await abortUpTo(WRAP + frozen + 10);
    const lapped = await impactOf(shop);
    expect(lapped.references).toEqual({ sale: 2 });
    expect(lapped.blind).toContain("wrapped around");
  }

  cluster.stop();
  await start({ track_commit_timestamp: "on" });
  await using shop = await protect(cluster.url("postgres"));
  const app = new pg.Client(cluster.url("postgres"));
  await app.connect();
  await app.query("begin; savepoint nested; update account set balance = 1");
  await direct(sell("id = 2"));
  await shop.agent("update product set price = 2 where id = 2");
  await app.query(`${sell("id = 2")}; commit`).finally(() => app.end());
  const exact = { references: { sale: 1 }, unsure: [] };
  expect(await impactOf(shop)).toMatchObject(exact);
  await direct("update belay.action set snapshot = null, snapshot_is_fresh = null");
  expect(await impactOf(shop)).toMatchObject(exact);

  await direct("update product set stock = 0 where id = 2");
  await direct("create database copy template template0");
  const dump = await runProgram("pg_dump", [cluster.url("postgres")]);
  expect(await psql(cluster.url("copy"), dump.stdout)).toMatchObject({ status: 0 });
  await using copy = await protect(cluster.url("copy"));
  const restored = await impactOf(copy, { id: shop.run });
  expect([restored.edits, restored.references, restored.doubts]).toEqual([{ product: 1 }, {}, { sale: 3 }]);
  expect(restored.blind).toContain("dumped and restored");
});

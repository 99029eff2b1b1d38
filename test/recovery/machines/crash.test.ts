import { execFileSync } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseBackendUrl } from "../../../base/backend.ts";
import { commitOutcome } from "../../../capture/postgres/sessions/commit-outcome.ts";
import { Connections } from "../../../capture/postgres/connections.ts";
import { Cluster } from "../../../cli/local/cluster.ts";
import { query } from "../../cli/belay.ts";
import { connect, startProcess } from "../../gateway/faults/scene.ts";
import { scratchFolder } from "../../support/folder.ts";
import { messageOf, startRelay } from "./scene.ts";

const PAY = "begin; insert into payment values ('ann')";
const asOwner = (cluster) => cluster.url("bank").replace("postgres:secret", "owner:secret");

async function start(folder, tuning = {}) {
  const cluster = new Cluster(folder);
  if (!cluster.exists) cluster.create("secret");
  onTestFinished(() => cluster.stop("immediate"));
  // So that nothing writes out an open transaction's WAL.
  const calm = { autovacuum: "off", wal_writer_delay: "10s", bgwriter_delay: "10s" };
  await cluster.start({ fsync: "off", max_prepared_transactions: 1, ...calm, ...tuning });
  return cluster;
}

async function createBank(folder) {
  const cluster = await start(folder);
  await query(cluster.url("postgres"), "create role owner login password 'secret'");
  await query(cluster.url("postgres"), "create database bank owner owner");
  await query(asOwner(cluster), "create table payment (payee text)");
  const relay = await startRelay(asOwner(cluster));
  onTestFinished(relay.close);
  return { cluster, relay, port: new URL(asOwner(cluster)).port };
}

async function findingOn(cluster, keys) {
  const owner = new Connections(parseBackendUrl(asOwner(cluster), "the test's URL"));
  return (await commitOutcome(owner, owner, keys).finally(() => owner.close())).finding;
}

async function lostKeys(ledger, committing) {
  const id = /action (\w+)/.exec(await messageOf(committing))![1];
  await expect.poll(() => ledger.machines.operation(id)).toBeDefined();
  return (await ledger.machines.operation(id)).keys.commit;
}

/** Leaves `client` in a transaction with this id. Those before it are rolled back. */
async function takeId(client, xid) {
  for (;;) {
    const { rows } = (await client.query("begin; select pg_current_xact_id()::text as id"))[1];
    if (Number(rows[0].id) >= Number(xid)) return rows[0].id;
    await client.query("rollback");
  }
}

test("Postgres crashes before a commit reaches its WAL, and gives the id to the application", async () => {
  const folder = scratchFolder();
  const { cluster, relay, port } = await createBank(folder);
  const { belay, ledger, url, stop } = await startProcess(relay.url);
  const agent = await connect(url);
  await query(cluster.url("bank"), "checkpoint");
  await agent.query(PAY);
  relay.cut("before", () => cluster.stop("immediate"));
  const keys = await lostKeys(ledger, agent.query("commit"));
  await stop();
  await start(folder, { port });

  expect(await findingOn(cluster, keys)).toBe("not-applied");
  const application = await connect(asOwner(cluster));
  expect(await takeId(application, keys.xid)).toBe(keys.xid);
  expect(await findingOn(cluster, keys)).toBe("not-applied");
  expect(await findingOn(cluster, { xid: keys.xid, tx: keys.tx })).toBe("unknown");
  await application.query("insert into payment values ('application'); commit");

  belay.env.BELAY_SQL_PORT = new URL(url).port;
  await belay.protect();
  await expect.poll(() => messageOf(query(url, `${PAY}; commit`))).toBe("it went through");
  expect(await query(asOwner(cluster), "select payee from payment")).toEqual([
    { payee: "application" },
    { payee: "ann" },
  ]);
});

test("a standby that lacks a commit proves nothing, before or after it is promoted, and nor does an old copy", async () => {
  const [folder, standbyFolder, copyFolder] = [scratchFolder(), scratchFolder(), scratchFolder()];
  const { cluster: primary, relay, port } = await createBank(folder);
  const { ledger, url } = await startProcess(relay.url);
  primary.stop();
  for (const to of [standbyFolder, copyFolder]) execFileSync("cp", ["-a", `${folder}/.`, to]);
  await start(folder, { port });
  writeFileSync(join(standbyFolder, "data/standby.signal"), "");
  const source = `primary_conninfo = 'host=127.0.0.1 port=${port} user=postgres password=secret'\n`;
  appendFileSync(join(standbyFolder, "data/postgresql.auto.conf"), source);
  const standby = await start(standbyFolder);
  await query(primary.url("bank"), "select pg_switch_wal()");

  const agent = await connect(url);
  await agent.query(PAY);
  const [{ lsn }] = await query(primary.url("bank"), "select pg_switch_wal() as lsn");
  const caughtUp = `select pg_last_wal_replay_lsn() >= '${lsn}' as yes`;
  await expect.poll(() => query(standby.url("bank"), caughtUp)).toEqual([{ yes: true }]);
  standby.stop();
  await start(standbyFolder, { primary_conninfo: "" });
  relay.cut("after");
  const keys = await lostKeys(ledger, agent.query("commit"));

  expect(await findingOn(primary, keys)).toBe("applied");
  expect(await findingOn(standby, keys)).toBe("unknown");
  await query(standby.url("bank"), "select pg_promote()");
  expect(await query(asOwner(standby), `select pg_xact_status('${keys.xid}') as is`)).toEqual([{ is: "aborted" }]);
  expect(await findingOn(standby, keys)).toBe("unknown");
  expect(await findingOn(standby, { xid: keys.xid, tx: keys.tx })).toBe("unknown");
  expect(await findingOn(await start(copyFolder), keys)).toBe("unknown");

  const second = await connect(url);
  await second.query("begin; insert into payment values ('bob')");
  relay.cut("after");
  const prepared = await lostKeys(ledger, second.query("prepare transaction 'later'"));
  expect(await findingOn(primary, prepared)).toBe("unknown");
  await query(asOwner(primary), "rollback prepared 'later'");
  expect(await findingOn(primary, prepared)).toBe("not-applied");
  expect(await findingOn(primary, { xid: prepared.xid, tx: prepared.tx })).toBe("not-applied");
});

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { createLogger } from "../../base/log.ts";
import { alertOnWorsening } from "../../recovery/alerts.ts";
import { checkRuns } from "../../recovery/monitor.ts";
import { commandLine, query } from "../cli/belay.ts";
import { createDatabase } from "../support/database.ts";
import { ACCOUNTS, afterWrites, application, expectUndone } from "../capture/postgres/undo/scene.ts";

const log = createLogger("silent");

async function webhook() {
  const alerts: unknown[] = [];
  const server = createServer((request, response) => {
    void json(request).then((alert) => response.end(void alerts.push(alert)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, alerts };
}

test("a run degrades, recovers and is lost, with one alert for each worsening however many monitors see it", async () => {
  const scene = await afterWrites(ACCOUNTS, "update account set plan = 'agent', balance = balance + 1");
  const { url, alerts } = await webhook();
  async function after(sql) {
    await scene.direct.query(sql);
    const results = await checkRuns(scene.ledger, scene.database);
    await Promise.all(
      [1, 2].map(() =>
        alertOnWorsening(results, { ledger: scene.ledger, log, settings: { notifyUrl: url, httpPort: 1 } }),
      ),
    );
    return `${results[0].state} ${results[0].band}`;
  }
  expect(await after("update account set balance = balance + 5, email = null")).toBe("stable automatic");
  expect(await after("update account set plan = 'person' where id = 1")).toBe("degraded assisted");
  expect(await after("update account set plan = 'person' where id = 2")).toBe("degraded assisted");
  expect(await after("update account set plan = 'agent'")).toBe("stable automatic");
  expect(await after("delete from account where id = 3")).toBe("degraded assisted");
  expect(await after("drop table account cascade")).toBe("lost impossible");
  expect(alerts).toMatchObject(
    ["degraded", "degraded", "lost"].map((state) => ({
      event: "monitor",
      run: scene.run,
      state,
      baseline: "automatic",
    })),
  );
});

test("the gateway and `monitor --once` share one alert, across a restart", async () => {
  await using direct = await createDatabase(ACCOUNTS);
  const { url, alerts } = await webhook();
  const settings = { BELAY_BACKEND_URL: direct.url, BELAY_NOTIFY_URL: url, BELAY_MONITOR_INTERVAL: "50ms" };
  const belay = commandLine(settings);
  const first = await belay.protect();
  const { id, env } = await belay.json("run", "start");
  await query(env.DATABASE_URL, "update account set plan = 'agent' where id = 1");
  await first.stop();

  await direct.query("update account set plan = 'person'");
  const gatewayEnv = belay.env;
  belay.env = { BELAY_HOME: belay.home };
  expect((await belay.run("monitor", "--once")).stderr).toContain(`${id} is degraded`);
  expect(alerts).toMatchObject([{ run: id, state: "degraded" }]);

  belay.env = gatewayEnv;
  const { httpPort } = JSON.parse((await belay.protect("--json")).banner);
  const metrics = async () => (await fetch(`http://127.0.0.1:${httpPort}/metrics`)).text();
  await expect.poll(metrics).toContain('belay_runs{state="degraded"} 1');
  await direct.query("drop table account cascade");
  await expect.poll(metrics).toContain('belay_runs{state="lost"} 1');
  expect(await metrics()).toContain('belay_monitor_alerts_total{state="lost"} 1');
  expect(alerts).toMatchObject([{ state: "degraded" }, { state: "lost" }]);
});

test("it waits for no writer, writes nothing, and does not scan a large table", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS};
     insert into account select n, n, 'free', 0 from generate_series(10, 20000) n;
     insert into note select n, n from generate_series(10, 20000) n;
     create index on note (account_id);
     analyze`,
    [
      "update account set email = 'agent', balance = balance + 1 where id = 2",
      "delete from account where id = 1",
      "insert into account values (5)",
    ],
    "update account set balance = balance + 1 where id = 2",
  );
  await (await application(scene)).query("begin; update account set plan = 'uncommitted' where id = 2");
  const counters =
    "select sum(seq_tup_read + idx_tup_fetch)::int as read, sum(n_tup_ins + n_tup_upd + n_tup_del)::int as written from pg_stat_user_tables where schemaname = 'public'";
  // A backend reports its counters at the latest when it ends.
  const settled = async () => {
    await scene.direct.query(
      "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = current_database() and state = 'idle'",
    );
    await scene.direct.query("select pg_stat_force_next_flush()");
    return (await scene.direct.query(counters))[0];
  };
  const before = await settled();
  expect(await checkRuns(scene.ledger, scene.database)).toMatchObject([{ state: "stable" }]);
  const after = await settled();
  expect(after.written).toBe(before.written);
  expect(after.read - before.read).toBeGreaterThan(0);
  expect(after.read - before.read).toBeLessThan(100);
});

test("it gives way to a migration, whoever locked first, and keeps what it last found", async () => {
  const scene = await afterWrites(
    `${ACCOUNTS};
     create function stalls() returns boolean language sql as $$
       select pg_sleep(60) is not null from pg_locks where locktype = 'advisory' and objid = 19 and pid <> pg_backend_pid()
         and database = (select oid from pg_database where datname = current_database()) $$;
     create table job (id int primary key, n int check (n is null or stalls() is not false));
     insert into job values (1, 1)`,
    ["update account set plan = 'agent'", "update job set n = 2"],
    "update account set plan = 'person'",
  );
  const second = await scene.newRun();
  await second.agent.query("alter table note add check (id > 0)");
  const check = () => checkRuns(scene.ledger, scene.database);
  await alertOnWorsening(await check(), { ledger: scene.ledger, log, settings: { httpPort: 0 } });
  await scene.direct.query("update account set plan = 'agent'");
  const reason = expect.stringContaining("not checked");
  const kept = { run: scene.run, state: "degraded", band: "assisted", reason };

  const migration = await application(scene);
  await migration.query("begin; lock account, note");
  expect(await check()).toMatchObject([kept, { state: "stable", reason }]);
  await migration.query("rollback");

  await migration.query("select pg_advisory_lock(19)");
  const checking = check();
  const stalled = `select from pg_stat_activity join pg_locks using (pid)
    where datname = current_database() and wait_event = 'PgSleep' and relation = 'job'::regclass`;
  await expect.poll(() => scene.direct.query(stalled)).toHaveLength(1);
  await migration.query("begin; lock account, job; rollback; select pg_advisory_unlock(19)");
  expect((await checking)[0]).toMatchObject(kept);
  expect(await check()).toMatchObject([{ state: "stable" }, { state: "stable" }]);
});

test("a run that cannot be planned degrades without hiding the others, and an undone run is stable", async () => {
  const scene = await afterWrites(`${ACCOUNTS}; create table other (id int)`, "update note set body = 'agent'");
  const second = await scene.newRun();
  await second.agent.query("insert into other values (1)");
  await expectUndone(second);
  await scene.direct.query(`revoke update on note from ${scene.owner.name}; drop table other`);
  expect(await checkRuns(scene.ledger, scene.database)).toMatchObject([{ state: "degraded" }, { state: "stable" }]);
});

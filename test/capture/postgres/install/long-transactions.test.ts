import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { installationSql } from "../../../../capture/postgres/install/install.ts";
import { psql } from "../../../support/programs.ts";
import { application, faultsOf, hostedShop } from "./hosted.ts";

/** Runs the work, and fails if any session of the database queues for a lock meanwhile. */
async function withoutQueueing(shop, work) {
  const running = work();
  const ended = running.then(
    () => true,
    () => true,
  );
  while (!(await Promise.race([ended, sleep(10, false)])))
    expect(
      await shop.direct.query(`
        select relation::regclass from pg_locks join pg_database d on d.oid = database
        where not granted and datname = current_database()`),
    ).toEqual([]);
  return running;
}

async function longTransaction(url: string, sql: string) {
  const client = await application(url);
  await client.query(`begin; ${sql}`);
  const [{ pid }] = (await client.query("select pg_backend_pid() as pid")).rows;
  return {
    end: () => client.query("commit"),
    named: expect.stringMatching(`pid ${pid} \\(application "billing".* s\\)`),
  };
}

test("a long transaction is named and never queued behind, and its table is armed once it ends", async () => {
  const shop = await hostedShop();
  // Another role's, whose age Postgres hides from the owner.
  const long = await longTransaction(shop.direct.url, "update item set n = 0 where id = 1");
  const database = await shop.open();
  await withoutQueueing(shop, async () => {
    expect(await database.install()).toMatchObject([{ message: long.named }]);
    await database.arm();
    expect(await faultsOf(database)).toMatchObject([{ check: "capture" }, { message: long.named }]);
  });
  expect(shop.logged).toEqual([long.named]);
  expect(await shop.armed()).toEqual(["note"]);

  await long.end();
  expect(await database.arm()).toEqual([]);
  expect(await shop.armed()).toEqual(["item", "note"]);
});

test("a table that short transactions never leave alone is armed", async () => {
  const shop = await hostedShop();
  const done = new AbortController();
  const writers = [1, 2].map(async (id) => {
    const client = await application(shop.owner.url);
    while (!done.signal.aborted)
      await client.query(`update item set n = 0 where id = ${id}; select pg_sleep(0.0${id}3)`);
  });
  const database = await shop.open();
  await database.install();
  await expect.poll(() => database.arm(), { timeout: 10_000 }).toEqual([]);
  done.abort();
  await Promise.all(writers);
});

test("the printed script passes over such a table, and says so", async () => {
  const shop = await hostedShop();
  const long = await longTransaction(shop.owner.url, "update item set n = 0");
  const { status, stderr } = await withoutQueueing(shop, () => psql(shop.owner.url, installationSql()));
  expect({ status, stderr }).toEqual({ status: 0, stderr: long.named });
  expect(await shop.armed()).toEqual(["note"]);
});

test("an upgrade and an uninstall wait for a reader outside the queue", async () => {
  const shop = await hostedShop();
  const database = await shop.open();
  await database.install();
  await shop.direct.query("update belay.installation set source_digest = 'older'");
  const dump = await longTransaction(shop.owner.url, "table belay.seal");
  const upgrading = database.install();
  await withoutQueueing(shop, () => sleep(600));
  await dump.end();
  expect(await upgrading).toEqual([]);

  const report = await longTransaction(shop.owner.url, "table item");
  await expect(withoutQueueing(shop, () => database.uninstall())).rejects.toMatchObject({ message: report.named });
  await report.end();
  await database.uninstall();
  expect(await shop.isInstalled()).toBe(false);
});

import { expect, inject, test } from "vitest";
import { parseBackendUrl } from "../../../../base/backend.ts";
import { TransactionPooler } from "../../../../base/pooler.ts";
import { Server } from "../../../../capture/dump/server.ts";
import { openLedger } from "../../../../ledger/ledger.ts";
import { query } from "../../../cli/belay.ts";
import { createDatabase } from "../../../support/database.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { startPgBouncer } from "../../../support/pgbouncer.ts";
import { application, faultsOf, hostedShop } from "./hosted.ts";

const LEFT_OVER = "select name from pg_settings where source = 'session' and name <> 'application_name'";

test.for([
  { mode: "transaction", default_pool_size: 1 },
  { mode: "transaction", server_round_robin: 1 },
  { mode: "statement" },
] as const)("a pooler with %o is named for each URL, and keeps nothing of Belay's", async (pool) => {
  const shop = await hostedShop();
  await using pooler = await startPgBouncer(shop.owner.url, pool);
  await Promise.all([1, 2, 3].map(() => query(pooler.url, "select pg_sleep(0.05)")));

  const port = new URL(inject("clusterUrl")).port;
  await expect(shop.open(pooler.url)).rejects.toThrow(new RegExp(`BELAY_BACKEND_URL.*pooler.*port ${port} `));
  await expect(shop.open(shop.owner.url, pooler.url)).rejects.toThrow(/BELAY_ADMIN_URL.*pooler/);
  await expect(openLedger(scratchFolder(), pooler.url)).rejects.toThrow(/BELAY_LEDGER_URL.*pooler/);
  const database = await shop.open(pooler.url, shop.owner.url);
  await expect(database.install()).rejects.toThrow(/BELAY_BACKEND_URL.*pooler/);
  expect(await faultsOf(database)).toMatchObject([{ check: "schema" }, { check: "pooler" }]);

  expect(await shop.isInstalled()).toBe(false);
  for (let backend = 0; backend < 3; backend++) expect(await query(pooler.url, LEFT_OVER)).toEqual([]);
});

test.for([
  ["ep-a-1-pooler.us-east-2.aws.neon.tech", "host ep-a-1.us-east-2.aws.neon.tech"],
  ["aws-0-eu-west-1.pooler.supabase.com:6543", "port 5432 of aws-0-eu-west-1.pooler.supabase.com"],
])("the words for a pooler at %s give the host's other address", ([address, advice]) => {
  const backend = parseBackendUrl(`postgresql://app@${address}/shop`, "BELAY_BACKEND_URL");
  expect(new TransactionPooler(backend, { address: null, port: "5432" }).advice).toContain(advice);
});

test("Belay shares a session pool of one with the application, and gives the backend back clean", async () => {
  const shop = await hostedShop();
  await using pooler = await startPgBouncer(shop.owner.url, {
    mode: "session",
    default_pool_size: 1,
    server_reset_query: "",
  });
  const database = await shop.open(pooler.url);
  expect(await database.install()).toEqual([]);
  // This waits until Belay's idle connection has closed.
  expect(await query(pooler.url, LEFT_OVER)).toEqual([]);

  await database.admin.useOnce((client) => client.query("set belay.capture = 'on'"));
  expect(await query(pooler.url, "select current_setting('belay.capture', true) as left")).toEqual([{ left: null }]);

  await (await application(pooler.url)).query("select 1");
  await expect(shop.open(`${pooler.url}?connect_timeout=1`)).rejects.toThrow("its pool is full");
});

test("the timeouts that are set for the application do not reach Belay's own connections", async () => {
  const shop = await hostedShop();
  await using books = await createDatabase();
  const timeouts = await shop.direct.query(
    "select name from pg_settings where name ~ '^(statement|transaction|idle.*session)_timeout$'",
  );
  for (const { name } of timeouts)
    for (const each of [shop.direct, books]) await each.query(`alter database ${each.name} set ${name} = 1`);
  const url = `${shop.owner.url}?options=-c%20statement_timeout%3D1`;

  const database = await shop.open(url);
  expect(await database.install()).toEqual([]);
  await database.admin.use((client) => client.query("select pg_sleep(0.05)"));
  await new Server(url).outside((client) => client.query("select pg_sleep(0.05)"));
  const ledger = await openLedger(scratchFolder(), books.url);
  const { run } = await ledger.startRun({});
  expect(await ledger.run(run.id)).toMatchObject({ id: run.id });
  await ledger.close();
});

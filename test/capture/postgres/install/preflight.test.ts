import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { installationSql } from "../../../../capture/postgres/install/install.ts";
import { Cluster } from "../../../../cli/local/cluster.ts";
import { commandLine, query } from "../../../cli/belay.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { psql } from "../../../support/programs.ts";
import { faultsOf, hostedShop } from "./hosted.ts";

const eventTrigger = (condition: string, message: string) => `
  create function watch() returns event_trigger language plpgsql as $$ begin
    if exists (select from pg_event_trigger_ddl_commands() where ${condition}) then raise '${message}'; end if;
  end $$;
  create event trigger house_rules on ddl_command_end execute function watch()`;

test("a publication of all tables stops every way of installing, until the user names it", async () => {
  const shop = await hostedShop("create publication everything for all tables");
  const belay = commandLine({ BELAY_BACKEND_URL: shop.owner.url });
  expect(await belay.run("install")).toMatchObject({ status: 3, stderr: expect.stringContaining("everything") });
  expect((await psql(shop.owner.url, installationSql())).stderr).toContain("publication everything would send");
  const database = await shop.open();
  expect(await faultsOf(database)).toMatchObject([
    { check: "schema" },
    { check: "publications", mend: expect.stringContaining("Ask a superuser") },
  ]);
  expect(await shop.isInstalled()).toBe(false);

  expect(await belay.run("install", "--allow-publication", "everything")).toMatchObject({ status: 0 });
  expect(await database.install()).toMatchObject([{ check: "publications" }]);
  expect(shop.logged).toEqual([expect.stringContaining("everything")]);
});

test("a plain owner of such a publication gets SQL that it can run", async () => {
  const shop = await hostedShop();
  const { name, url } = shop.owner;
  await shop.direct.query(`
    alter role ${name} superuser; set role ${name}; create publication feed for all tables;
    reset role; alter role ${name} nosuperuser`);
  const database = await shop.open();
  await query(url, (await faultsOf(database))[1].mend);
  expect(await database.install()).toEqual([]);
  expect(await query(url, "select tablename from pg_publication_tables order by 1")).toEqual([
    { tablename: "item" },
    { tablename: "note" },
  ]);
});

test("an event trigger that objects is named, by doctor too", async () => {
  const shop = await hostedShop(eventTrigger("command_tag = 'CREATE SCHEMA'", "no new schemas"));
  const database = await shop.open();
  await expect(database.install()).rejects.toThrow("event trigger house_rules objects: no new schemas");
  const [, fault] = await faultsOf(database);
  expect(fault.mend).toContain("Ask postgres");
  await shop.direct.query(fault.mend);
  expect(await faultsOf(database)).toMatchObject([{ check: "schema" }]);
  expect(await shop.isInstalled()).toBe(false);
});

test("Belay has no function named resolve, which older Supabase projects watch for", async () => {
  const shop = await hostedShop(eventTrigger("object_identity like '%.resolve(%'", "not yours"));
  expect(await (await shop.open()).install()).toEqual([]);
});

test.for([
  ["ALTER TABLE", "hypertables do not support enabling or disabling triggers", "2.27"],
  ["CREATE TRIGGER", "triggers are not supported on distributed tables", "Keep agents from writing"],
])("a table that rejects %s is named once, and the others are armed", async ([tag, message, advice]) => {
  const shop = await hostedShop(eventTrigger(`command_tag = '${tag}' and object_identity ~ 'public.item$'`, message));
  const database = await shop.open();
  const named = {
    check: "arming",
    message: expect.stringMatching(`public.item .*${message}`),
    mend: expect.stringContaining(advice),
  };
  expect(await faultsOf(database)).toMatchObject([{ check: "schema" }, named]);
  expect(await database.install()).toMatchObject([named]);
  await database.arm();
  expect(shop.logged).toEqual([expect.stringContaining(message)]);
  expect(await faultsOf(database)).toMatchObject([{ check: "capture" }, { check: "schema changes" }, named]);
  expect(await shop.armed()).toEqual(["note"]);
});

test("doctor does not advise a plain owner to bypass row security, or to grant what it cannot", async () => {
  const shop = await hostedShop(`
    alter table item enable row level security, force row level security;
    create trigger quiet before update on note for each row execute function suppress_redundant_updates_trigger()`);
  const database = await shop.open();
  await database.install();
  const found = Object.fromEntries((await database.diagnose()).map((diagnosis) => [diagnosis.check, diagnosis]));
  expect(found.triggers).toMatchObject({ ok: true, mend: expect.stringMatching(/^\/\* Ask a superuser.*optional/) });
  expect(found["row security"]).toEqual({
    check: "row security",
    ok: true,
    message: expect.stringContaining("blocks readers"),
  });
});

test("a replica is named", async () => {
  const folder = scratchFolder();
  const cluster = new Cluster(folder);
  cluster.create("secret");
  const signal = join(folder, "data", "standby.signal");
  writeFileSync(signal, "");
  chmodSync(signal, 0o666);
  await cluster.start({ fsync: "off" });
  try {
    const database = await ProtectedDatabase.open({ backendUrl: cluster.url("postgres") });
    await expect(database.install()).rejects.toThrow("BELAY_BACKEND_URL leads to a replica");
    expect(await faultsOf(database)).toMatchObject([{ check: "schema" }, { check: "primary" }]);
    await database.close();
  } finally {
    cluster.stop("immediate");
  }
});

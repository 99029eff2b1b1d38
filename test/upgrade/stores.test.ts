import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { openLedger } from "../../ledger/ledger.ts";
import { query } from "../cli/belay.ts";
import { wholeDatabase } from "../support/dump.ts";
import { scratchFolder } from "../support/folder.ts";
import { databaseFrom, INVOICE, releasedShop, unpackStores } from "./stores.ts";

const DAY_MS = 86_400e3;

const shopBeforeRuns = () => databaseFrom(join(import.meta.dirname, "shop.sql"));

const agentsRows = async (database) =>
  (await wholeDatabase(database)).rows.filter((row) => /^(customer|purchase|note|payment) /.test(row));

async function stateOf({ folder, shop, s3 }) {
  const project = join(folder, "project");
  const paths = readdirSync(project, { recursive: true, encoding: "utf8" }).toSorted();
  return {
    rows: await agentsRows(shop),
    invoice: await s3.send(new GetObjectCommand(INVOICE)).then(
      async ({ Body, Metadata }) => [await Body.transformToString(), Metadata],
      (error) => error.name,
    ),
    files: paths.flatMap((path) =>
      statSync(join(project, path)).isFile() ? readFileSync(join(project, path), "utf8") : [],
    ),
  };
}

async function committedActions({ belay }, run) {
  const committed = (await belay.json("show", run)).actions.filter(({ status }) => status === "committed");
  expect(committed.map(({ resource }) => resource)).toEqual(["postgres", "postgres", "postgres", "s3", "project"]);
  return committed;
}

async function expectUndo(scene, run) {
  await scene.belay.json("undo", run, "--yes");
  expect(await stateOf(scene)).toEqual({
    rows: await agentsRows(await shopBeforeRuns()),
    invoice: ["the invoice", { by: "amara" }],
    files: ["the first drafts/letter.txt", "the first plan.txt"],
  });
}

const runNamed = async (name, { shop }) => (await shop.query("select id from belay.run where name = $1", [name]))[0].id;

test.each(["home", "shared-home"] as const)(
  "a run that the release left in a %s is undone and redone",
  async (home) => {
    const scene = await releasedShop(home);
    const { belay } = scene;
    const run = await runNamed("agent", scene);
    await scene.moveProject();

    await (await belay.protect()).stop();

    // The release stored no expiry, so they get the retention of the home's last gateway.
    for (const { at, expiresAt } of await committedActions(scene, run))
      expect((Date.parse(expiresAt) - Date.parse(at)) / DAY_MS).toBeCloseTo(36500);
    const [held] = await belay.json("approvals");
    expect(await belay.json("approve", held.id, "--proof", held.proofDigest)).toMatchObject({
      signedBy: { length: 1 },
    });

    const afterRun = await stateOf(scene);
    await expectUndo(scene, run);
    await belay.json("redo", run, "--yes");
    expect(await stateOf(scene)).toEqual(afterRun);
    expect(await belay.json("ledger", "verify")).toMatchObject({ intact: true });
  },
);

test("the release's schema changes are undone and redone by the inverses that it stored", async ({ skip }) => {
  const scene = await releasedShop("home");
  const { belay, shop } = scene;
  const [{ server_version }] = await shop.query("show server_version");
  skip(parseInt(server_version) !== 15, "an inverse compares catalog rows, and these are of Postgres 15");
  const [run, afterRuns] = [await runNamed("migration", scene), await wholeDatabase(shop)];
  const before = await wholeDatabase(await shopBeforeRuns());
  const untouched = await agentsRows(shop);

  await belay.json("undo", run, "--yes");
  const migrated = before.rows.filter((row) => /^(coupon|supplier|price|visit) /.test(row));
  expect(await wholeDatabase(shop)).toEqual({ objects: before.objects, rows: [...migrated, ...untouched].toSorted() });
  await belay.json("redo", run, "--yes");
  expect(await wholeDatabase(shop)).toEqual(afterRuns);
});

test("an archive that the release wrote is restored, reconciled with the release's key, and undone", async () => {
  const scene = await releasedShop("empty-home");
  const { belay, folder } = scene;
  await belay.json("restore", join(folder, "backup.belay"), "--yes");
  const { fingerprint } = await belay.json("fence", "reconcile", "--dry-run");
  expect(await belay.json("fence", "reconcile", "--proof", fingerprint)).toMatchObject({ fenced: false });
  await scene.moveProject();
  const run = await runNamed("agent", scene);
  await committedActions(scene, run);
  await expectUndo(scene, run);
});

/** All that the catalog says of the objects in a schema. Columns go by their order, since a dump renumbers them. */
const catalogOf = async ({ url }, schema) =>
  (
    await query(
      url,
      `with own as (select * from pg_class where relnamespace = '${schema}'::regnamespace)
      select concat_ws(' ', relname, relkind, relpersistence, relreplident, reloptions, (
        select array_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attstorage,
          attcompression, attstattarget, pg_get_expr(adbin, adrelid)) order by attnum)
        from pg_attribute left join pg_attrdef on adrelid = attrelid and adnum = attnum
        where attrelid = own.oid and attnum > 0 and not attisdropped)) as line from own
      union all select pg_get_indexdef(oid) from own where relkind = 'i'
      union all select conname || pg_get_constraintdef(oid) from pg_constraint where conrelid in (select oid from own)
      union all select pg_get_triggerdef(oid) from pg_trigger where tgrelid in (select oid from own) and not tgisinternal
      union all select pg_get_functiondef(oid) from pg_proc where pronamespace = '${schema}'::regnamespace and proname !~ '^compiled_[0-9]'
      order by 1`,
    )
  ).map(({ line }) => line);

test("an upgraded database and shared ledger have the tables and routines of new ones", async () => {
  const folder = unpackStores();
  async function opened(shopFile?, ledgerFile?) {
    const [shop, ledger] = [await databaseFrom(shopFile), await databaseFrom(ledgerFile)];
    const database = await ProtectedDatabase.open({ backendUrl: shop.owner.url });
    await database.install().finally(() => database.close());
    await (await openLedger(scratchFolder(), ledger.owner.url)).close();
    return [await catalogOf(shop, "belay"), await catalogOf(ledger, "belay_ledger")];
  }
  expect(await opened(join(folder, "shop.sql"), join(folder, "ledger.sql"))).toEqual(await opened());
});

test("an upgraded SQLite ledger has the tables of a new one", async () => {
  async function opened(home) {
    await (await openLedger(home)).close();
    const database = new Database(join(home, "ledger.sqlite"));
    const definitions = database.prepare<[], string>("select coalesce(sql, name) from sqlite_schema order by name");
    const bare = definitions
      .pluck()
      .all()
      .map((sql) => sql.replaceAll(/--.*|\s/g, ""));
    database.close();
    return bare;
  }
  expect(await opened(join(unpackStores(), "home"))).toEqual(await opened(scratchFolder()));
});

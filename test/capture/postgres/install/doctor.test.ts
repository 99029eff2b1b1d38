import { expect, test } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { createDatabase, createRole } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { runProgram } from "../../../support/programs.ts";
import { faultsOf, hostedShop } from "./hosted.ts";

const SHOP = "create table item (id int primary key); create table part (item int references item)";

/** Expects one fault, and that the SQL which doctor prints mends it. */
async function expectMendable(shop, check: string, words: string) {
  const faults = await faultsOf(shop.database);
  expect(faults).toMatchObject([{ check, message: expect.stringContaining(words) }]);
  await shop.direct.query(faults[0].mend);
  expect(await faultsOf(shop.database)).toEqual([]);
}

test.for([
  ["missing", "drop trigger belay_truncate on item"],
  ["disabled", "alter table item disable trigger user"],
  ["not ENABLE ALWAYS", "alter table item enable trigger all"],
])("doctor says when capture triggers are %s", async ([state, damage]) => {
  // No gateway, which would arm the table again by itself.
  await using direct = await createDatabase(SHOP);
  const database = await ProtectedDatabase.open({ backendUrl: direct.url });
  await database.install();
  await direct.query(damage);
  expect(await faultsOf(database)).toMatchObject([{ check: "capture", message: expect.stringContaining(state) }]);
  await database.install();
  expect(await faultsOf(database)).toEqual([]);
  await database.close();
});

test("no routine that forbids sequential scans leaves JIT on, which would compile each one that it cannot avoid", async () => {
  const shop = await hostedShop();
  await (await shop.open()).install();
  const routines = await shop.direct.query(
    "select proname, 'jit=off' = any (proconfig) as safe from pg_proc where 'enable_seqscan=off' = any (proconfig)",
  );
  expect(routines).toContainEqual({ proname: "check_seal", safe: true });
  expect(routines.filter(({ safe }) => !safe)).toEqual([]);
});

test("doctor finds foreign keys that a fixture loader left switched off", async () => {
  await using shop = await startGateway(SHOP);
  await shop.direct.query("alter table part disable trigger all");
  await shop.database.arm();
  await expectMendable(shop, "constraints", "public.part");
});

test.for(["all tables", "tables in schema public, belay", "table item, part, belay.image"])(
  "a publication for %s is mended so that it keeps the user's tables",
  async (scope) => {
    await using shop = await startGateway(SHOP);
    await shop.direct.query(`create publication "Feed" for ${scope} with (publish = 'insert')`);
    await expectMendable(shop, "publications", '"Feed"');
    expect(
      await shop.direct.query(
        "select tablename, pubdelete from pg_publication_tables join pg_publication using (pubname) order by 1",
      ),
    ).toEqual([
      { tablename: "item", pubdelete: false },
      { tablename: "part", pubdelete: false },
    ]);
  },
);

test("doctor names a backup role whose pg_dump Belay's tables would stop", async () => {
  await using shop = await startGateway(SHOP);
  const backup = await createRole(shop.direct, "backup");
  await shop.direct.query(`grant select on all tables in schema public to ${backup.name}`);
  expect((await runProgram("pg_dump", [backup.url])).status).toBe(1);
  expect(await faultsOf(shop.database)).toMatchObject([{ check: "pg_dump", mend: "belay install" }]);
  await shop.database.install();
  expect((await runProgram("pg_dump", [backup.url])).status).toBe(0);
});

test("installing again lets the application dump a table that Belay has gained", async () => {
  await using shop = await startGateway(SHOP, {}, { roles: "separate" });
  await shop.direct.query(`revoke select on belay.saved_row from ${shop.backend.name}`);
  await shop.database.install();
  expect((await runProgram("pg_dump", [shop.backend.url])).status).toBe(0);
});

test("once agents may create tables, the admin role has to be a member of theirs", async () => {
  await using shop = await startGateway(SHOP, { BELAY_GATE: "guarantee" }, { roles: "separate" });
  expect(await faultsOf(shop.database)).toEqual([]);
  await shop.direct.query(`grant create on schema public to ${shop.backend.name}`);
  await expectMendable(shop, "schema changes", `what ${shop.backend.name} creates`);

  await shop.agent.query("create table note (id int); insert into note values (1)");
  expect((await shop.undo()).conflicts).toEqual([]);
  expect(await shop.direct.query("select to_regclass('note') as found")).toEqual([{ found: null }]);
});

test("doctor names the objects of another owner", async () => {
  await using shop = await startGateway(SHOP);
  const analyst = await createRole(shop.direct, "analyst");
  await shop.direct.query(`
    create extension pg_trgm; create view report as select 1; alter view report owner to ${analyst.name}`);
  await expectMendable(shop, "schema changes", `view public.report, owned by ${analyst.name}`);
});

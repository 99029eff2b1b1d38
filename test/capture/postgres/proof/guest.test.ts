import { expect, test } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { installationSql } from "../../../../capture/postgres/install/install.ts";
import { keepHouse } from "../../../../gateway/sql/housekeeping.ts";
import { query } from "../../../cli/belay.ts";
import { createDatabase } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { psql, runProgram } from "../../../support/programs.ts";
import { expectProvedAndUndone, GUARANTEE } from "./round-trip.ts";

const ITEMS = "create table item (id int primary key, n int); insert into item values (1, 10), (2, 20);";

// Newer versions of pg_dump put a random key in every dump.
const dumpOf = async (url) => (await runProgram("pg_dump", [url])).stdout.replaceAll(/^\\(un)?restrict .*$/gm, "");

test("writes that do not pass through the gateway are neither captured nor blocked", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.direct.query("update item set n = 0; truncate item");
  expect(await shop.direct.query("table belay.image")).toEqual([]);
});

test("the application's pg_dump works, directly and through the gateway", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE, { roles: "separate" });
  await shop.agent.query("delete from item where id = 1");
  for (const url of [shop.backend.url, shop.url]) {
    expect(await runProgram("pg_dump", [url])).toMatchObject({
      status: 0,
      stderr: "",
      stdout: expect.stringContaining("2\t20"),
    });
  }
});

test("a publication of all tables does not stop capture, undo or expiry", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.direct.query("create publication everything for all tables");
  await expectProvedAndUndone(shop, "delete from item where id = 1");
  await shop.database.sweep();
  await shop.database.expire(new Date(Date.now() + 8 * 86_400e3));
  expect(await shop.direct.query("table belay.image")).toEqual([]);
});

test("the printed SQL installs through psql, and uninstall leaves no trace", async () => {
  await using direct = await createDatabase(ITEMS);
  const before = await dumpOf(direct.url);
  expect(await psql(direct.url, installationSql())).toMatchObject({ status: 0 });

  const database = await ProtectedDatabase.open({ backendUrl: direct.url });
  expect((await database.diagnose()).filter(({ ok }) => !ok)).toEqual([]);
  expect(await direct.query("select extname from pg_extension")).toEqual([{ extname: "plpgsql" }]);
  expect(await direct.query("select tablename from pg_tables where schemaname = 'public'")).toEqual([
    { tablename: "item" },
  ]);

  await database.uninstall();
  await database.close();
  expect(before).toContain("CREATE TABLE public.item");
  expect(await dumpOf(direct.url)).toBe(before);
});

test("an agent reads neither images nor records, and its pg_dump gets those tables empty", async () => {
  await using shop = await startGateway(
    `${ITEMS} create table memo (item int references item on delete cascade, body text); insert into memo values (1, 'hidden');
     alter table memo enable row level security`,
    {},
    { roles: "separate" },
  );
  await shop.agent.query("delete from item where id = 1 /* the run's own words */");
  await shop.asOwner("create view trail as select old_row from belay.image; grant select on trail to public");
  for (const sql of ["table belay.image", "copy belay.action to stdout", "select * from trail"])
    await expect(shop.agent.query(sql), sql).rejects.toThrow(/^belay: blocked.*no run may read/);
  await expect(query(shop.backend.url, "table belay.image")).rejects.toThrow("permission denied");

  for (const form of [[], ["--inserts", "--quote-all-identifiers"]]) {
    const { status, stdout, stderr } = await runProgram("pg_dump", ["--enable-row-security", ...form, shop.url]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(stdout).toMatch(/2(\t|, )20/);
    expect(stdout).not.toMatch(/1,hidden|own words/);
  }
});

test("the agents' role loses the images once a table is kept from it", async () => {
  await using shop = await startGateway(ITEMS, {}, { roles: "separate" });
  expect(await query(shop.backend.url, "table belay.image")).toEqual([]);
  await shop.asOwner("create table salary (n int)");
  await keepHouse(shop.database, []);
  await expect(query(shop.backend.url, "table belay.image")).rejects.toThrow("permission denied");
});

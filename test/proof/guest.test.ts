import { expect, test } from "vitest";
import { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { installationSql } from "../../capture/postgres/schema.ts";
import { createDatabase } from "../support/database.ts";
import { startGateway } from "../support/gateway.ts";
import { psql, runProgram } from "../support/programs.ts";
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

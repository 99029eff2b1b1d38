import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { delimiter } from "node:path";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import { openLedger } from "../../../../ledger/ledger.ts";
import { applyUndo } from "../../../../recovery/undo.ts";
import { createDatabase } from "../../../support/database.ts";
import { wholeDatabase } from "../../../support/dump.ts";
import { scratchFolder } from "../../../support/folder.ts";
import { startGateway } from "../../../support/gateway.ts";

const GUIDE = readFileSync(new URL("../../../../docs/guide/production.md", import.meta.url), "utf8");
const ITEMS = "create table item (id serial primary key, n int); insert into item (n) values (10), (20)";

/** Runs the commands under a heading of the guide as the tables' plain owner, and opens the copy. */
async function follow(heading: string, shop) {
  const [, recipe] = new RegExp(`## ${heading}\n\n\`\`\`sh\n(.*?)\`\`\``, "s").exec(GUIDE) ?? [];
  const direct = await createDatabase();
  onTestFinished(() => direct[Symbol.asyncDispose]());
  await direct.query(`alter database ${direct.name} owner to ${shop.owner.name}`);
  const url = new URL(direct.name, shop.owner.url).href;
  const PATH = inject("postgresPrograms") + delimiter + process.env.PATH;
  const env = { PATH, SOURCE_URL: shop.owner.url, TARGET_URL: url };
  await promisify(execFile)("sh", ["-ec", recipe], { cwd: scratchFolder(), env });
  const database = await ProtectedDatabase.open({ backendUrl: url });
  onTestFinished(() => database.close());
  return { direct, database };
}

async function undoIn({ database }, id: string) {
  await database.install();
  const ledger = await openLedger(scratchFolder());
  return applyUndo(ledger, database, { id, direction: "undo", onConflict: "abort" }).finally(() => ledger.close());
}

test("a copy made with Belay's history can undo a run's row changes", async () => {
  await using shop = await startGateway(ITEMS);
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query("delete from item where id = 1");

  const copy = await follow("With Belay's history", shop);
  expect((await undoIn(copy, shop.run)).conflicts).toEqual([]);
  expect(await wholeDatabase(copy.direct)).toEqual(before);
});

test("it can undo schema changes too", async () => {
  await using shop = await startGateway(ITEMS, { BELAY_GUARD_DEFAULTS: "off" });
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query("update item set n = 11 where id = 1");
  await shop.agent.query("alter table item add column note text");
  await shop.agent.query("drop table item");

  const copy = await follow("With Belay's history", shop);
  expect((await undoIn(copy, shop.run)).conflicts).toEqual([]);
  expect(await wholeDatabase(copy.direct)).toEqual(before);
});

test("it restores whole rows in a table that lost a column after them", async () => {
  const notes =
    "create table note (id int, fax text, body text); insert into note values (1, 'f', 'one'), (2, 'g', 'two')";
  await using shop = await startGateway(notes, { BELAY_GUARD_DEFAULTS: "off" });
  const before = await wholeDatabase(shop.direct);
  await shop.agent.query("delete from note where id = 1");
  await shop.agent.query("alter table note drop column fax");

  const copy = await follow("With Belay's history", shop);
  expect((await undoIn(copy, shop.run)).conflicts).toEqual([]);
  expect(await wholeDatabase(copy.direct)).toEqual(before);
});

test("a copy made without Belay has all the data and no trace of it, and can be protected afresh", async () => {
  await using shop = await startGateway(ITEMS);
  await shop.agent.query("delete from item where id = 1");

  const { direct, database } = await follow("Without Belay", shop);
  expect(await wholeDatabase(direct)).toEqual(await wholeDatabase(shop.direct));
  expect(await database.isInstalled()).toBe(false);
  expect(await direct.query("select tgname from pg_trigger")).toEqual([]);
  await database.install();
  expect((await database.diagnose()).filter(({ ok }) => !ok)).toEqual([]);
});

import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { expectUndoneExactly, GUARDED, UNGUARDED } from "./scene.ts";

const DRIZZLE_KIT = join(import.meta.dirname, "../../../../node_modules/drizzle-kit/bin.cjs");

const ROWS = `
  insert into customers (email, phone, tier) values ('ann@example.com', '555 0100', 'gold'), ('bo@example.com', null, 'basic');
  insert into invoices (customer_id, total) values (1, 19.99), (2, 5)`;

/** Gives all that it printed, since its exit status is 0 even when a statement fails. */
function push(url: string, schema: "full" | "reduced", ...flags: string[]) {
  const words = [
    DRIZZLE_KIT,
    "push",
    "--dialect=postgresql",
    `--schema=drizzle/${schema}.ts`,
    `--url=${url}`,
    ...flags,
  ];
  return new Promise<string>((resolve) => {
    execFile(process.execPath, words, { cwd: import.meta.dirname }, (_, stdout, stderr) => resolve(stdout + stderr));
  });
}

test("with the built-ins on, push makes the tables, and a destructive push --force is refused", async () => {
  await using shop = await startGateway("", GUARDED);
  expect(await push(shop.url, "full")).toContain("Changes applied");
  await shop.direct.query(ROWS);
  expect(await push(shop.url, "full")).toContain("No changes detected");
  const before = await wholeDatabase(shop.direct);

  expect(await push(shop.url, "reduced", "--force")).toMatch(/belay: blocked.*builtin-drop/);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});

test("with the built-ins off, push --force drops a table and a column, and undo brings both back", async () => {
  await using shop = await startGateway("", UNGUARDED);
  await push(shop.owner.url, "full");
  await shop.direct.query(ROWS);
  await expectUndoneExactly(shop, async (url) => {
    expect(await push(url, "reduced", "--force")).toContain("Changes applied");
    expect(await shop.direct.query("select to_regclass('invoices') as found")).toEqual([{ found: null }]);
  });
});

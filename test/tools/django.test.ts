import { expect, test } from "vitest";
import { wholeDatabase } from "../support/dump.ts";
import { scratchFile } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { expectUndone, expectUndoneAndRepeated, GUARANTEE, MIGRATIONS_PRESET, python, refusalsIn } from "./scene.ts";

const django = python("django");
const PRODUCTS = "select id::int, slug from shop_product order by id";

test("Django migrates and loads a fixture, is undone, and does both again", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await expectUndoneAndRepeated(shop, async (url) => {
    await django(url, "migrate");
    expect(await shop.direct.query(PRODUCTS)).toEqual([{ id: 1, slug: "gift-card" }]);
    expect(await django(url, "loaddata", "products")).toContain("Installed 3 object(s)");
  });
  expect(await shop.direct.query("select domain, nextval('shop_product_id_seq') from django_site")).toEqual([
    { domain: "example.com", nextval: "41" },
  ]);

  const before = await wholeDatabase(shop.direct);
  await expect(django(shop.url, "flush", "--no-input")).rejects.toThrow("couldn't be flushed");
  expect(await shop.actions()).toMatchObject([{ verdict: "block", rules: [{ id: "builtin-truncate" }] }]);
  const script = scratchFile("next.sql", await django(shop.url, "sqlmigrate", "shop", "0003", "--backwards"));
  expect(await refusalsIn(shop, script)).toEqual([expect.stringContaining('DROP COLUMN "slug"')]);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});

test("under the preset, a flush and a backwards migration go through and are undone", async () => {
  await using shop = await startGateway("", MIGRATIONS_PRESET);
  await django(shop.owner.url, "migrate");
  await django(shop.owner.url, "loaddata", "products");

  await expectUndone(shop, async (url) => {
    await django(url, "flush", "--no-input");
    expect(await shop.direct.query(PRODUCTS)).toEqual([]);
  });
  expect(await shop.direct.query("select nextval('shop_product_id_seq') > 40 as ahead")).toEqual([{ ahead: true }]);

  await expectUndone(shop, async (url) => {
    expect(await django(url, "migrate", "shop", "zero")).toContain("Unapplying shop.0001_initial... OK");
  });
});

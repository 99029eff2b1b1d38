import { expect, test } from "vitest";
import { applyUndo } from "../../recovery/undo.ts";
import { startGateway } from "../support/gateway.ts";
import { expectUndone, expectUndoneAndRepeated, GUARANTEE, MIGRATIONS_PRESET, python } from "./scene.ts";

const django = python("django");
const PRODUCTS = "select id::int, slug from shop_product order by id";

test("Django migrates and loads a fixture, is undone, and does both again", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await expectUndoneAndRepeated(shop, async (url) => {
    await django(url, "migrate");
    expect(await shop.direct.query(PRODUCTS)).toEqual([{ id: 1, slug: "gift-card" }]);
    expect(await django(url, "loaddata", "products")).toContain("Installed 3 object(s)");
  });
  expect(
    await shop.direct.query("select domain, nextval('shop_product_id_seq') from django_site where id = 1"),
  ).toEqual([{ domain: "example.com", nextval: "41" }]);
});

test("under the preset, a flush goes through and is undone", async () => {
  await using shop = await startGateway("", MIGRATIONS_PRESET);
  await django(shop.owner.url, "migrate");
  await shop.asOwner("insert into shop_product (name, slug) values ('Kettle', 'kettle')");

  await expectUndone(shop, async (url) => {
    await django(url, "flush", "--no-input");
    expect(await shop.direct.query(PRODUCTS)).toEqual([]);
  });
  expect(await shop.direct.query("select nextval('shop_product_id_seq') > 2 as ahead")).toEqual([{ ahead: true }]);
});

test("Django's tests run with no setting, and an undo drops the databases that --keepdb left", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await shop.direct.query(`alter role ${shop.owner.name} createdb`);
  const left = () => shop.direct.query("select from pg_database where datname ~ $1", [`^test_${shop.direct.name}`]);

  await django(shop.url, "test", "--no-input", "--keepdb", "--parallel", "2");
  expect(await left()).toHaveLength(3);
  // It finds its database in the way, drops it, makes it again and drops that. The two copies stay.
  await django(shop.url, "test", "--no-input");
  expect(await left()).toHaveLength(2);

  expect((await shop.actions()).filter(({ verdict }) => verdict !== "allow")).toEqual([]);
  const undone = await applyUndo(shop.ledger, shop.resources, { id: shop.run, direction: "undo", onConflict: "abort" });
  expect(undone).toMatchObject({ applied: true, conflicts: [], irreversible: [] });
  expect(await left()).toHaveLength(0);
});

import { expect, test } from "vitest";
import { wholeDatabase } from "../support/dump.ts";
import { scratchFile } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { expectUndone, expectUndoneAndRepeated, GUARANTEE, MIGRATIONS_PRESET, python, refusalsIn } from "./scene.ts";

const alembic = python("alembic");

test("Alembic upgrades a table with rows, is undone, and upgrades again", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await alembic(shop.url, "upgrade", "accounts");
  const script = scratchFile("next.sql", await alembic(shop.url, "upgrade", "accounts:head", "--sql"));
  expect(await refusalsIn(shop, script)).toEqual([]);
  await expectUndoneAndRepeated(shop, async (url) => {
    await alembic(url, "upgrade", "head");
    expect(await shop.direct.query("select login, version_num from account, alembic_version order by id")).toEqual([
      { login: "ann", version_num: "logins" },
      { login: "bo", version_num: "logins" },
    ]);
  });

  const before = await wholeDatabase(shop.direct);
  await expect(alembic(shop.url, "downgrade", "-1")).rejects.toThrow("builtin-drop");
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});

test("under the preset, a downgrade goes through and is undone", async () => {
  await using shop = await startGateway("", MIGRATIONS_PRESET);
  await alembic(shop.owner.url, "upgrade", "head");
  await shop.asOwner("insert into visit (account_id) values (1), (2); update account set plan = 'team' where id = 1");
  await expectUndone(shop, async (url) => {
    await alembic(url, "downgrade", "base");
    expect((await wholeDatabase(shop.direct)).rows).toEqual([]);
  });
});

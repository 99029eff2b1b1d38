import { expect, test } from "vitest";
import { scratchFile } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { expectUndoneAndRepeated, GUARANTEE, python, refusalsIn } from "./scene.ts";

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
});

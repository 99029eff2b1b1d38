import { DataTypes, Sequelize, type SyncOptions } from "sequelize";
import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { expectUndoneExactly, GUARDED, UNGUARDED } from "./scene.ts";

const ROWS = `
  insert into "Users" (email, plan, "createdAt", "updatedAt") values ('ann@example.com', 'paid', now(), now());
  insert into "Posts" (body, "UserId") values ('{"title": "Hello"}', 1)`;

function sync(url: string, options: SyncOptions = {}) {
  const sequelize = new Sequelize(url, { logging: false });
  const User = sequelize.define("User", {
    email: { type: DataTypes.STRING, allowNull: false, unique: true },
    plan: { type: DataTypes.ENUM("free", "paid"), defaultValue: "free" },
  });
  User.hasMany(
    sequelize.define("Post", { body: DataTypes.JSONB }, { timestamps: false, indexes: [{ fields: ["UserId"] }] }),
  );
  return sequelize.sync(options).finally(() => sequelize.close());
}

test("with the built-ins on, sync() makes the tables, and sync({force: true}) is refused", async () => {
  await using shop = await startGateway("", GUARDED);
  await sync(shop.url);
  await shop.direct.query(ROWS);
  const before = await wholeDatabase(shop.direct);

  await expect(sync(shop.url, { force: true })).rejects.toThrow(/belay: blocked.*builtin-drop/);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});

test.for(["superuser", "owner"] as const)(
  "with the built-ins off, sync({force: true}) as %s empties the tables, and undo refills them",
  async (roles) => {
    await using shop = await startGateway("", UNGUARDED, { roles });
    await sync(shop.owner.url);
    await shop.direct.query(ROWS);
    await expectUndoneExactly(shop, async (url) => {
      await sync(url, { force: true });
      expect(await shop.direct.query(`table "Users"`)).toEqual([]);
    });
  },
);

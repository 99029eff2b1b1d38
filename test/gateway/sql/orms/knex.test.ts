import knex from "knex";
import { expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { startGateway } from "../../../support/gateway.ts";
import { expectUndoneExactly, GUARDED, UNGUARDED } from "./scene.ts";

const MIGRATIONS = {
  "1_authors": {
    up: ({ schema }) =>
      schema.createTable("authors", (table) => {
        table.increments();
        table.string("name").notNullable().unique();
        table.enu("genre", ["crime", "poetry"], { useNative: true, enumName: "genre" });
        table.timestamps(true, true);
      }),
    down: ({ schema }) => schema.dropTable("authors").raw("drop type genre"),
  },
  "2_books": {
    async up(db) {
      await db.schema.createTable("books", (table) => {
        table.bigIncrements();
        table.integer("author_id").references("authors.id").onDelete("cascade").index();
        table.text("title").comment("As on the cover");
      });
      await db.schema.alterTable("authors", (table) => table.boolean("living").notNullable().defaultTo(true));
    },
    async down(db) {
      await db.schema.alterTable("authors", (table) => table.dropColumn("living"));
      await db.schema.dropTable("books");
    },
  },
};

const ROWS = `
  insert into authors (name, genre, living) values ('Sayers', 'crime', false), ('Oswald', 'poetry', true);
  insert into books (author_id, title) values (1, 'Gaudy Night'), (2, 'Dart')`;

const migrationSource = {
  getMigrations: async () => Object.keys(MIGRATIONS),
  getMigrationName: (name) => name,
  getMigration: async (name) => MIGRATIONS[name],
};

function migrate(url: string, command: "up" | "latest" | "rollback") {
  const db = knex({ client: "pg", connection: url, migrations: { migrationSource }, log: { warn() {}, error() {} } });
  return db.migrate[command]().finally(() => db.destroy());
}

test("with the built-ins on, Knex migrates, and a rollback that would lose rows is refused", async () => {
  await using shop = await startGateway("", GUARDED);
  await migrate(shop.url, "latest");
  await shop.direct.query(ROWS);
  const before = await wholeDatabase(shop.direct);

  await expect(migrate(shop.url, "rollback")).rejects.toThrow(/belay: blocked.*builtin-drop/);
  expect(await wholeDatabase(shop.direct)).toEqual(before);
});

test("with the built-ins off, the rollback commits, and undo brings back tables, rows and history", async () => {
  await using shop = await startGateway("", UNGUARDED);
  await migrate(shop.owner.url, "latest");
  await shop.direct.query(ROWS);
  await expectUndoneExactly(shop, (url) => migrate(url, "rollback"));
  expect(await migrate(shop.owner.url, "latest")).toEqual([1, []]);
});

test("undoing a migration takes back its history row, so Knex runs it again", async () => {
  await using shop = await startGateway("", GUARDED);
  await migrate(shop.url, "up");
  await expectUndoneExactly(shop, (url) => migrate(url, "latest"));
  expect(await migrate(shop.url, "latest")).toEqual([2, ["2_books"]]);
});

test("undoing the very first migration leaves an empty database", async () => {
  await using shop = await startGateway("", GUARDED);
  await expectUndoneExactly(shop, (url) => migrate(url, "latest"));
  expect(await migrate(shop.url, "latest")).toEqual([1, ["1_authors", "2_books"]]);
});

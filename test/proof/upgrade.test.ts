import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startGateway } from "../support/gateway.ts";

const migration = (name) =>
  readFileSync(new URL(`../../capture/postgres/sql/migrations/${name}.sql`, import.meta.url), "utf8");

test("actions stored under version 4 of schema belay are undone after an upgrade", async () => {
  await using shop = await startGateway("create table item (id int primary key, name text)");
  const before = await shop.state();
  await shop.direct.query(`
    drop table belay.compiled_proof; ${migration("0003-compiled-proofs")};
    alter table belay.action alter changes set compression default, alter record set compression default;
    create function belay.compiled_${"0".repeat(32)}(boolean) returns boolean return true;
    update belay.installation set version = 4`);
  await shop.agent.query(
    `begin isolation level repeatable read; insert into item values (1, '${"long ".repeat(900)}'); commit`,
  );

  await shop.database.install();

  expect(await shop.direct.query("select proname from pg_proc where proname ~ '^compiled_0'")).toEqual([]);
  await shop.agent.query("insert into item values (2, 'new')");
  expect(await shop.actions()).toHaveLength(2);
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});

import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";

test("actions stored under version 5 of schema belay are undone after an upgrade", async () => {
  await using shop = await startGateway("create table item (id int primary key, name text)");
  const before = await shop.state();
  await shop.agent.query(`insert into item values (1, '${"long ".repeat(900)}')`);
  await shop.direct.query(`
    drop table belay.note;
    alter table belay.session drop token, drop retention;
    alter table belay.action drop expires_at;
    create index action_to_expire on belay.action (at) where images = 'kept';
    alter table belay.seal add token text;
    alter table belay.seal disable trigger belay_seal;
    insert into belay.seal values (false, 'of a transaction that has committed');
    update belay.installation set version = 5`);

  await shop.database.install();

  await shop.agent.query("insert into item values (2, 'new')");
  expect(await shop.direct.query("select from belay.seal")).toEqual([]);
  expect(await shop.actions()).toHaveLength(2);
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});

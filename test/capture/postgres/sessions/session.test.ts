import { expect, test } from "vitest";
import { expectProvedAndUndone, GUARANTEE } from "../proof/round-trip.ts";
import { startGateway } from "../../../support/gateway.ts";

const ITEMS =
  "create table item (id int primary key, n int); insert into item select g, 0 from generate_series(1, 9) g;";

/** Every setting that a Belay has used, with values that it has given them. */
const NAMES =
  "capture seal seal_token step first_open_step layouts views_filled own_write last_image probe_fired".split(" ");
const VALUES = ["", "on", "own", "armed", "recorded", "-1", "999", "{}", "(0,1)"];
const setAll = (value) =>
  `select count(set_config('belay.' || name, '${value}', false)) from unnest('{${NAMES.join()}}'::text[]) name`;

test("a direct session writes, uncaptured, whatever settings are left over on it", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  for (const value of VALUES) await shop.direct.query(`${setAll(value)}; update item set n = n + 1 where id = 1`);
  await shop.direct.query("truncate item");
  expect(await shop.direct.query("select from belay.image union all select from belay.action")).toEqual([]);
});

test("no computed set_config hides a write from the drill", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  const writes = VALUES.map((value, id) => `${setAll(value)}; delete from item where id = ${id + 1}; ${setAll(value)}`);
  await expectProvedAndUndone(shop, ...writes);
});

test("no computed set_config disarms the seal", async () => {
  await using shop = await startGateway(ITEMS);
  const before = await shop.state();
  for (const [id, value] of VALUES.entries()) {
    const disarm = setAll(value).replace("select", "perform");
    await shop.agent.query(`do $$ begin ${disarm}; delete from item where id = ${id + 1}; ${disarm}; commit; end $$`);
  }
  expect((await shop.actions()).map(({ band }) => band)).toEqual(VALUES.map(() => "assisted"));
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});

test("capture outlasts the resets that drivers send", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await expectProvedAndUndone(
    shop,
    "discard all",
    "begin; set transaction isolation level serializable; delete from item where id = 1; commit",
    "reset all; close all; unlisten *; select pg_advisory_unlock_all(); discard sequences; discard temp",
    "delete from item where id = 2",
    "delete from item where id = 3; reset all; select pg_advisory_unlock_all(); delete from item where id = 4",
  );
});

test("a statement that clears every mark and then writes does not commit, in any mode", async () => {
  await using shop = await startGateway(ITEMS, { BELAY_GATE: "off" });
  const sql = "do $$ begin reset all; perform pg_advisory_unlock_all(); delete from item where id = 1; end $$";
  await expect(shop.agent.query(sql)).rejects.toThrow("capture was switched off");
  await shop.agent.query("delete from item where id = 2");
  expect(await shop.actions()).toMatchObject([{ band: "automatic", effects: [{ op: "delete", rows: 1 }] }]);
});

test("a write to a table that cannot be armed just now is told who is in the way, and passes once that has gone", async () => {
  await using shop = await startGateway(ITEMS);
  const [{ pid }] = await shop.direct.query(`set role ${shop.owner.name};
    begin; create table late (n int); commit; begin; insert into late values (0); select pg_backend_pid() as pid`);

  const write = () => shop.agent.query("insert into late values (1)");
  await expect(write()).rejects.toMatchObject({ code: "40001", message: expect.stringContaining(`${pid}`) });
  await shop.agent.query("delete from item where id = 1");
  await shop.direct.query("commit; reset role");
  await write();
  expect(await shop.actions()).toMatchObject([{ band: "automatic" }, { band: "automatic" }]);
});

test("so is a cascade into such a table, and into one that is a moment old", async () => {
  await using shop = await startGateway(ITEMS);
  const remove = (id) => shop.agent.query(`delete from item where id = ${id}`);
  await remove(9);
  await shop.asOwner(`create table part (item int references item on delete cascade); insert into part values (1), (2);
    commit; begin; lock table part in row exclusive mode`);
  for (const id of [1, 1]) await expect(remove(id)).rejects.toMatchObject({ code: "40001" });

  await shop.direct.query("commit");
  await remove(1).catch(() => remove(1));
  await shop.undo();
  expect((await shop.state()).part).toEqual(["(1)", "(2)"]);
});

import { expect, test } from "vitest";
import { createRole } from "../../../support/database.ts";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "./round-trip.ts";

const ITEMS = "create table item (id int primary key, n int); insert into item values (1, 10), (2, 20);";
const replaced = (events, condition) => `
  create or replace trigger belay_capture after ${events} on item for each row when (${condition}) execute function belay.capture_row('1');
  alter table item enable always trigger belay_capture`;

const TRIGGER_DAMAGE = Object.entries({
  disabled: "alter table item disable trigger all",
  dropped: "drop trigger belay_capture on item; drop trigger belay_truncate on item",
  "left to some events": replaced("insert", "true"),
  "given a condition that never holds": replaced("insert or update or delete", "false"),
});

test.each(TRIGGER_DAMAGE)(
  "a trigger that was %s, on a table that Belay cannot mend, fails the proof",
  async (_, damage) => {
    await using shop = await startGateway(ITEMS, GUARANTEE);
    const other = await createRole(shop.direct, "other");
    await shop.direct.query(
      `alter table item owner to ${other.name}; grant all on item to ${shop.owner.name}; ${damage}`,
    );

    expect(await unmetBy(shop, "delete from item where id = 1")).toContain("capture");
    const mend = `GRANT ${other.name} TO "${shop.owner.name}";`;
    expect(await shop.database.diagnose()).toContainEqual(
      expect.objectContaining({ check: "capture", ok: false, mend: expect.stringContaining(mend) }),
    );

    await shop.direct.query(mend);
    await shop.database.arm();
    await expectProvedAndUndone(shop, "delete from item where id = 1");
  },
);

test("TRUNCATE without its trigger fails the proof", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.direct.query(
    `alter table item owner to postgres; grant all on item to ${shop.owner.name}; drop trigger belay_truncate on item`,
  );
  expect(await unmetBy(shop, "truncate item")).toContain("capture");
  expect(await shop.database.diagnose()).toContainEqual(
    expect.objectContaining({ check: "capture", mend: expect.stringContaining("Put postgres in BELAY_ADMIN_URL") }),
  );
});

test.each(
  Object.entries({
    "saves nothing": "begin return null; end",
    "saves the wrong row": `begin
      insert into belay.image (tx, step, table_oid, cause, old_row) values (belay.this_transaction(), 0, tg_relid, 's', '(1,0)');
      return null; end`,
  }),
)("a capture routine that %s fails the proof, until Belay is installed again", async (_, body) => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.agent.query("insert into item values (3, 30)");
  await shop.direct.query(
    `create or replace function belay.capture_row() returns trigger language plpgsql as $$ ${body} $$`,
  );
  expect(await unmetBy(shop, "delete from item where id = 1")).not.toEqual([]);

  await shop.database.install();
  await expectProvedAndUndone(shop, "delete from item where id = 1");
});

test("a capture routine that stops saving old rows is refused, or is not rated automatic, in advise mode", async () => {
  await using shop = await startGateway(ITEMS);
  await shop.agent.query("insert into item values (3, 30)");
  await shop.direct.query(`create or replace function belay.capture_row() returns trigger language plpgsql as $$ begin
    insert into belay.image (tx, step, table_oid, cause, old_row) values (belay.this_transaction(), 0, tg_relid, 's', '(1,0)');
    return null; end $$`);
  await shop.agent.query("delete from item where id = 1");
  expect(await shop.actions()).toMatchObject([{ band: "automatic" }, { band: "impossible" }]);

  const later = await shop.connect();
  await expect(later.query("delete from item where id = 2")).rejects.toThrow(/capture does not work.*altered/);
  expect((await later.query("select id from item order by id")).rows).toEqual([{ id: 2 }, { id: 3 }]);
});

test("with track_counts off nothing is proved", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE, { roles: "superuser" });
  await shop.agent.query("set track_counts = off");
  expect(await unmetBy(shop, "delete from item where id = 1")).toContain("capture");
});

test("an agent that switches the triggers off and on again is stopped", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  const before = await shop.state();
  const bulkLoad = "alter table item disable trigger all; delete from item; alter table item enable trigger all";
  await shop.agent.query(bulkLoad).then(
    () => shop.undo(),
    (error) => expect(error.code).toBe("42501"),
  );
  expect(await shop.state()).toEqual(before);
});

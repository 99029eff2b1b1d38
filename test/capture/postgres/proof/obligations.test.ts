import { expect, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { expectProvedAndUndone, GUARANTEE, unmetBy } from "./round-trip.ts";

const ITEMS = "create table item (id int primary key, n int); insert into item values (1, 10), (2, -20);";

test("a proved write records all five obligations", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  await shop.agent.query("select * from item; update item set n = 0 where id = 99");
  expect(await shop.actions()).toEqual([]);

  await shop.agent.query("delete from item where id = 1");
  const obligations = { capture: true, invertible: true, retention: true, compensation: true, executor: true };
  expect(await shop.actions()).toMatchObject([{ band: "automatic", proof: { obligations, drilled: true } }]);
});

test("capture: TRUNCATE under an old snapshot cannot save every row", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE);
  expect(await unmetBy(shop, "begin isolation level repeatable read; truncate item; commit")).toContain("capture");
});

test("capture: TRUNCATE cannot save the rows that forced row security hides", async () => {
  const hiding =
    "alter table item enable row level security, force row level security; create policy p on item using (n > 0)";
  await using shop = await startGateway(ITEMS + hiding, GUARANTEE);
  expect(await unmetBy(shop, "truncate item")).toContain("capture");
});

test("invertible: a row from before a NOT VALID check could not come back", async () => {
  await using shop = await startGateway(`${ITEMS} alter table item add check (n > 0) not valid`, GUARANTEE);
  expect(await unmetBy(shop, "delete from item where id = 2")).toEqual(["invertible"]);
  await expectProvedAndUndone(shop, "delete from item where id = 1");
});

test("invertible: a trigger that always fires would change the row on its way back", async () => {
  await using shop = await startGateway(
    `${ITEMS} create function bump() returns trigger language plpgsql as $$ begin new.n := new.n + 1; return new; end $$;
     create trigger bump before insert on item for each row execute function bump();
     alter table item enable always trigger bump`,
    GUARANTEE,
    { roles: "superuser" },
  );
  expect(await unmetBy(shop, "delete from item where id = 1")).toEqual(["invertible"]);
});

test("retention: the images are over the limit", async () => {
  await using shop = await startGateway(ITEMS, { ...GUARANTEE, BELAY_MAX_IMAGE_BYTES: "1kB" });
  expect(await unmetBy(shop, "insert into item select generate_series(3, 999)")).toContain("retention");
});

test("compensation: a trigger made a moment ago acts outside the transaction", async () => {
  await using shop = await startGateway(
    `${ITEMS} create sequence tickets;
     create function rewind() returns trigger language plpgsql as $$ begin perform setval('tickets', 1); return null; end $$`,
    GUARANTEE,
  );
  await shop.agent.query("begin; delete from item where id = 99; commit");
  await shop.direct.query("create trigger rewind after delete on item for each row execute function rewind()");

  await expect(shop.agent.query("delete from item where id = 1")).rejects.toThrow(/held for approval.*setval/);
  expect((await shop.state()).item).toHaveLength(2);
  expect((await shop.actions()).at(-1)).toMatchObject({ status: "held", band: "impossible" });
});

test("executor: the role that undoes may not put the row back", async () => {
  await using shop = await startGateway(ITEMS, GUARANTEE, { roles: "separate" });
  await shop.direct.query(`revoke insert on item from ${shop.owner.name}`);
  expect(await unmetBy(shop, "delete from item where id = 1")).toContain("executor");
});

test("invertible: an image would lose the declaration of xml inside a composite", async () => {
  await using shop = await startGateway(
    "create type page as (body xml); create table book (first page); insert into book values (row('<p/>'))",
    GUARANTEE,
  );
  expect(await unmetBy(shop, "delete from book")).toEqual(["invertible"]);
});

test("outside guarantee mode the drill runs only where something casts doubt on the undo", async () => {
  await using shop = await startGateway(ITEMS);
  await shop.agent.query("update item set n = 0 where id = 1");
  await shop.direct.query(
    "create function fib(text) returns item language sql as 'select 0, 0'; create cast (text as item) with function fib",
  );
  await shop.agent.query("delete from item where id = 1");
  expect(await shop.actions()).toMatchObject([
    { score: 95, proof: { drilled: false } },
    { band: "manual", proof: { drilled: true } },
  ]);
});

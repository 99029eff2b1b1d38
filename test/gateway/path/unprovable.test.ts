import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { loadSettings } from "../../../base/settings.ts";
import { ASK, DELETE, startShop } from "./held.ts";

const MOVE = "select move('tickets', $1)";
const position = async (shop) => Number((await shop.direct.query("select last_value from tickets"))[0].last_value);

test("an outside effect is held before it runs, runs once when approved, and is recorded as irreversible", async () => {
  await using shop = await startShop();
  const id = await shop.approved(MOVE, [50]);
  await shop.held(MOVE, [60]);
  expect(await position(shop)).toBe(1);

  await shop.agent.query(MOVE, [50]);
  expect(await position(shop)).toBe(50);
  const committed = (await shop.actions()).filter(({ status }) => status === "committed");
  expect(committed).toMatchObject([{ approval: id, band: "impossible" }]);
  await shop.held(MOVE, [50]);
});

test("the commit is not held again for an approved hazard, and other writes are still drilled", async () => {
  const setup = `
    create function bump() returns trigger language plpgsql as $$ begin perform setval('tickets', 7); return old; end $$;
    create trigger bump before delete on item for each row execute function bump();`;
  await using shop = await startShop({ setup });
  await shop.approved(DELETE);
  expect((await shop.agent.query(DELETE)).rowCount).toBe(5);

  const mixed = "select move('tickets', 9); insert into note default values";
  await shop.approved(mixed);
  await shop.agent.query(mixed);
  expect((await shop.actions()).at(-1)).toMatchObject({
    status: "committed",
    proof: { obligations: { invertible: true } },
  });
});

test("an approval given before a statement runs covers the writes before it, and not those of a later query", async () => {
  await using shop = await startShop();
  const first = "begin; select move('tickets', 9)";
  await shop.approved(first);
  await shop.agent.query("rollback");
  await shop.agent.query(first);
  await shop.agent.query(DELETE);
  await shop.held("commit");
  expect(await shop.count()).toBe(20);

  const before = `${DELETE}; select move('tickets', 9)`;
  const id = await shop.approved(before);
  expect((await shop.ledger.approval(id))?.preview?.rows).toHaveLength(5);
  await shop.agent.query(before);
  expect(await shop.count()).toBe(15);
});

test("an approved procedure may commit by itself, and the next one may not", async () => {
  const setup = `create procedure tidy() language plpgsql as $$
    begin insert into note default values; commit; insert into note default values; end $$;`;
  // With such a rule the seal cannot prove it.
  await using shop = await startShop({ setup, rules: [{ ...ASK, match: { op: "insert", minRows: 100 } }] });
  await shop.approved("call tidy()");
  await shop.agent.query("call tidy()");
  await shop.held("call tidy()");
  expect(await shop.count("note")).toBe(2);
  expect(await shop.direct.query("select guarantee from belay.session")).toEqual([{ guarantee: true }]);
});

test("a read that a rule holds is never rehearsed, even inside a write", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "select", table: "item" } }] });
  await shop.agent.query("begin");
  await shop.held("insert into note (body) select name from item returning body");
  await shop.agent.query("rollback");

  await shop.approved("table item");
  expect((await shop.agent.query("table item")).rowCount).toBe(20);
  await shop.held("table item");
});

test("under the strict preset a destructive action needs both its proof and a signature", async () => {
  const configFile = fileURLToPath(new URL("../../../presets/strict.env", import.meta.url));
  const { gate, policyFile } = loadSettings({ env: {}, configFile });
  const env = {
    BELAY_GATE: gate.mode,
    BELAY_GATE_GUARANTEE_UNPROVABLE: gate.unprovable,
    BELAY_POLICY_FILE: policyFile,
  };
  const setup =
    "create table legacy (n int); insert into legacy values (-1); alter table legacy add check (n > 0) not valid;";
  await using shop = await startShop({ env, setup });

  await shop.agent.query("insert into note default values");
  await shop.held("update item set name = 'x' where id = 1");
  await expect(shop.agent.query(MOVE, [5])).rejects.toThrow(/^belay: blocked/);
  await expect(shop.agent.query("delete from legacy where n < 0")).rejects.toThrow(/^belay: blocked/);
  await shop.approved("truncate item");
  await shop.agent.query("truncate item");
  expect(await shop.count()).toBe(0);
});

test("replacing a definition is held as an alter, and making a new one is not", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "alter" } }] });
  for (const replace of [
    "create or replace view names as select name from item",
    "create or replace function f() returns trigger language plpgsql as 'begin return new; end'",
    "create or replace trigger t before insert on note for each row execute function f()",
  ]) {
    await shop.agent.query(replace);
    await shop.approved(replace);
    await shop.agent.query(replace);
  }
});

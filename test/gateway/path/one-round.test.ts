import { expect, test } from "vitest";
import { DELETE, heldFor, startShop } from "./held.ts";

const SETUP = "create sequence a; create sequence b;";
const HOLDS = ["select move('tickets', 9)", "select move('a', 8)", "select move('b', 7)", DELETE];
const values = async (shop) =>
  (
    await shop.direct.query("select t.last_value::int t, a.last_value::int a, b.last_value::int b from tickets t, a, b")
  )[0];

test("one signature releases a query with four holds, once, and its approver is shown them all", async () => {
  await using shop = await startShop({ setup: SETUP });
  const query = HOLDS.join("; ");
  const id = await shop.approved(query);
  expect(
    (await shop.ledger.approval(id))?.preview?.statements.map(({ text }) => text.replace(/;$/, "").trim()),
  ).toEqual(HOLDS);
  await shop.agent.query(query);
  expect([await values(shop), await shop.count()]).toEqual([{ t: 9, a: 8, b: 7 }, 15]);
  await shop.held(query);
});

test("the signature does not release another ending", async () => {
  await using shop = await startShop({ setup: SETUP });
  await shop.approved(HOLDS.join("; "));
  await shop.held(HOLDS.join("; ").replace("<= 5", "<= 9"));
  expect(await shop.count()).toBe(20);
});

test("a transaction sent statement by statement needs no hold signed twice", async () => {
  await using shop = await startShop({ setup: SETUP });
  async function send() {
    for (const sql of ["rollback", "begin", ...HOLDS, "commit"]) await shop.agent.query(sql);
  }
  for (const _ of HOLDS) await shop.approve(await heldFor(send()));
  await send();
  expect([await values(shop), await shop.count()]).toEqual([{ t: 9, a: 8, b: 7 }, 15]);
  await heldFor(send());
});

import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { forgetRun } from "../../../recovery/retention.ts";
import { COPY_DONE, copyData, extended, query, SYNC, WireClient } from "../sql/session/wire-client.ts";
import { ASK, DELETE, heldFor, startShop } from "./held.ts";

test("a hold shows real counts, rows and obligations; an unrelated write leaves its approval good", async () => {
  await using shop = await startShop();
  const id = await shop.approved(DELETE);
  const { action, preview } = (await shop.ledger.approval(id)) ?? {};
  expect(action).toMatchObject({ effects: [{ op: "delete", rows: 5 }], proof: { obligations: { invertible: true } } });
  expect(preview?.rows).toContainEqual({
    table: "public.item",
    key: { id: "1" },
    from: { id: "1", name: "item 1" },
    to: null,
  });
  expect(await shop.count()).toBe(20);

  await shop.direct.query("update item set name = 'unrelated' where id = 19");
  expect((await shop.agent.query(DELETE)).rowCount).toBe(5);
  expect((await shop.actions()).at(-1)).toMatchObject({ status: "committed", approval: id, band: "automatic" });
  await shop.undo();
  expect(await shop.count()).toBe(20);
});

test("a change to the rows that were shown voids the approval for good", async () => {
  await using shop = await startShop();
  const id = await shop.approved(DELETE);
  await shop.direct.query("update item set name = 'edited' where id = 2");
  expect(await shop.held(DELETE)).not.toBe(id);
  await shop.direct.query("update item set name = 'item 2' where id = 2");
  await shop.held(DELETE);
  expect(await shop.ledger.approvalStatus(id)).toBe("void");
  expect(await shop.ledger.pendingApprovals()).toHaveLength(1);
});

test("an approval is bound to the run, the whole statement, its parameters and the policy", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "update" } }] });
  const long = (ending) => `update item set name = '${"x".repeat(3000)}${ending}' where id = 1`;
  await shop.approved(long("a"));
  await shop.held(long("b"));
  await heldFor((await shop.newRun()).agent.query(long("a")));
  await shop.agent.query(long("a"));

  const rename = "update item set name = $1 where id = $2";
  const id = await shop.approved(rename, ["agreed", 2]);
  expect((await shop.ledger.approval(id))?.preview?.statements).toEqual([
    { text: rename, parameters: ["agreed", "2"] },
  ]);
  await shop.held(rename, ["other", 2]);
  await shop.agent.query(rename, ["agreed", 2]);

  await shop.approved(rename, ["later", 3]);
  writeFileSync(shop.policyFile, JSON.stringify({ rules: [{ ...ASK, match: { op: "update" }, reason: "Reloaded" }] }));
  await expect.poll(() => shop.agent.query(rename, ["probe", 4]).catch(({ message }) => message)).toMatch("Reloaded");
  await shop.held(rename, ["later", 3]);
});

test("COPY data is bound, however it is cut into messages", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "insert" } }] });
  using client = await WireClient.to(shop.url);
  const copy = async (...parts) =>
    (await client.send(query("copy note (body) from stdin"), ...parts.map(copyData), COPY_DONE).until("Z")).join();
  await shop.approve(/apr_\w+/.exec(await copy("one\ntwo\n"))?.[0]);
  expect(await copy("one\nsix\n")).toMatch("held for approval");
  expect(await copy("on", "e\ntwo\n")).toMatch("C COPY 2");
});

test("a replayed transaction is released, though its generated values and savepoint names differ", async () => {
  await using shop = await startShop();
  async function transaction(savepoint) {
    await shop.agent.query("begin");
    await shop.agent.query("insert into note (body) values ($1)", ["tidying"]);
    await shop.agent.query(`savepoint ${savepoint}`);
    await shop.agent.query("update note set body = body || '!' where body = 'tidying'");
    await shop.agent.query(DELETE);
    await shop.agent.query("commit");
  }
  const id = await heldFor(transaction("s1"));
  await shop.direct.query("begin; lock table item, note nowait; commit");
  await shop.approve(id);
  await shop.held(DELETE);
  await transaction("s2");
  expect([await shop.count(), await shop.count("note")]).toEqual([15, 1]);
});

test("a hold sticks when no row matches, and a rollback leaves nothing of it", async () => {
  await using shop = await startShop();
  await shop.agent.query(`begin; ${DELETE}; rollback`);
  await shop.agent.query("insert into note default values");
  expect(await shop.ledger.pendingApprovals()).toEqual([]);
  await shop.held("begin; delete from item where id = 99; insert into note default values; commit");
  await shop.approved("delete from item where id = 99");
  expect((await shop.agent.query("delete from item where id = 99")).rowCount).toBe(0);
});

test("a procedure cannot commit a rehearsal, even where the mode lets it commit", async () => {
  const setup = "create procedure finish() language plpgsql as $$ begin commit; end $$;";
  await using shop = await startShop({ setup, env: { BELAY_GATE: "advise" } });
  using client = await WireClient.to(shop.url);
  const replies = await client.send(extended(DELETE), extended("call finish()"), SYNC).until("Z");
  expect(replies.some((reply) => reply.startsWith("E "))).toBe(true);
  expect(await shop.count()).toBe(20);
});

test("DROP TABLE is held with its rows and its definition, approved, and undone", async () => {
  await using shop = await startShop({ rules: [{ id: "builtin-drop", verdict: "require_approval" }] });
  const first = await shop.approved("drop table item");
  expect((await shop.ledger.approval(first))?.preview?.rows[0]).toMatchObject({ from: { id: "1", name: "item 1" } });
  await shop.direct.query("update item set name = 'edited' where id = 20");
  await shop.approved("drop table item");
  await shop.direct.query("alter table item alter name set default 'new'");
  await shop.approved("drop table item");

  const before = await shop.state();
  await shop.agent.query("drop table item");
  expect(await shop.state()).not.toHaveProperty("item");
  await shop.undo();
  expect(await shop.state()).toEqual(before);
});

test("sample rows are forgotten with the statements", async () => {
  await using shop = await startShop();
  const id = await shop.held(DELETE);
  await forgetRun(shop.ledger, shop.database, shop.run);
  expect(await shop.ledger.approval(id)).toMatchObject({ preview: null, action: { statements: [] } });
  expect((await shop.ledger.approval(await shop.held(DELETE)))?.preview?.rows).toHaveLength(5);
});

test("an approval is bound to how far a rollback goes", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "update" } }] });
  const rollingBackTo = (savepoint) => `begin; insert into note default values;
    savepoint a; update item set name = 'other' where id = 1; savepoint b; rollback to ${savepoint};
    update item set name = 'agreed' where id = 1 and name <> 'other'; commit`;
  const id = await shop.approved(rollingBackTo("a"));
  const { preview } = (await shop.ledger.approval(id)) ?? {};
  expect(preview?.statements.map(({ rolledBack }) => rolledBack)).toEqual([undefined, true, undefined]);
  await shop.held(rollingBackTo("b"));
  await shop.agent.query(rollingBackTo("a"));
  expect(await shop.count("item where name = 'agreed'")).toBe(1);
});

test("an approval that was spent before the commit does not cover a part of what it showed", async () => {
  await using shop = await startShop();
  const refill = `begin; ${DELETE}; savepoint s; insert into item select generate_series(1, 5), 'new';
    select move('tickets', 9);`;
  const id = await shop.approved(`${refill} commit`);
  await shop.agent.query("rollback");
  expect(await shop.held(`${refill} rollback to s; commit`)).not.toBe(id);
  expect([await shop.ledger.approvalStatus(id), await shop.count()]).toEqual(["spent", 20]);
});

test("an approval is bound to the prepared statement or the routine behind a name", async () => {
  await using shop = await startShop({ rules: [{ ...ASK, match: { op: "update" } }] });
  const rename = (name) => `update item set name = '${name}' where id = 1`;
  await shop.agent.query(`prepare p as ${rename("agreed")}`);
  const id = await shop.approved("execute p");
  expect((await shop.ledger.approval(id))?.preview?.statements[0]?.runs).toEqual([`prepare p as ${rename("agreed")}`]);
  await shop.agent.query(`deallocate p; prepare p as ${rename("other")}`);
  await shop.held("execute p");

  const define = (name) =>
    shop.agent.query(`create or replace function f() returns void language sql as $$ ${rename(name)} $$`);
  await define("agreed");
  await shop.approved("select f()");
  await define("other");
  await shop.approved("select f()");
  await shop.agent.query("select f()");
  expect(await shop.count("item where name = 'other'")).toBe(1);
});

import fc from "fast-check";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { BackendConnection } from "../../../../gateway/sql/session/backend-connection.ts";
import { TransactionGate } from "../../../../gateway/sql/commit/transaction-gate.ts";
import { heldFor, startShop } from "../../path/held.ts";
import { startGateway } from "../../../support/gateway.ts";
import { twins } from "./twins.ts";
import { bind, describe, execute, extended, FLUSH, parse, query, SYNC, WireClient } from "./wire-client.ts";

const expectSameReplies = twins({ BELAY_GATE: "guarantee" });
const passCached = vi.spyOn(TransactionGate.prototype, "passCached");
afterAll(() => passCached.mockRestore());
const passed = () => passCached.mock.results.filter(({ value }) => value).length;

/** What a statement means is forgotten each second, so it may take more than one try to meet it again. */
async function untilCached(work: () => Promise<unknown>) {
  for (passCached.mockClear(); passed() === 0;) await work();
}

test("random messages that repeat their statements draw the replies that Postgres gives", async () => {
  const id = fc.integer({ min: 1, max: 6 });
  const statement = fc.oneof(
    id.map((n) => `insert into item values (${n}, 'new') returning id`),
    id.map((n) => `update item set name = 'renamed' where id = ${n}`),
    id.map((n) => `insert into part values (${n}, ${n})`),
    fc.constantFrom("begin", "begin", "commit", "commit", "rollback", "savepoint s", "rollback to s", "table part"),
  );
  const step = fc.oneof(
    fc.tuple(statement, fc.constantFrom("", "sync", "flush", "query", "query")),
    fc.tuple(fc.constant("update item set id = id + $1 where id = 3"), fc.constantFrom("bound")),
  );
  const framesOf = ([sql, how]) =>
    ({
      "": [extended(sql)],
      bound: [extended(sql, "10")],
      sync: [extended(sql), SYNC],
      flush: [extended(sql), FLUSH],
      query: [SYNC, query(sql)],
    })[how];

  passCached.mockClear();
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 30, size: "max" }), (steps) =>
      expectSameReplies(steps.flatMap(framesOf)),
    ),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 40) },
  );
  expect(passed()).toBeGreaterThan(10);
});

test("a write with a cached verdict is recorded with its own text, and undone as a delta", async () => {
  await using shop = await startGateway(
    "create table tally (id int primary key, n int); insert into tally values (1, 0)",
  );
  const sent: string[] = [];
  await untilCached(async () => {
    sent.push(`update tally set n = n + ${sent.length + 1} where id = 1`);
    for (const sql of ["begin", `${sent.at(-1)};`, "commit"]) await shop.agent.query(sql);
  });
  expect((await shop.actions()).flatMap(({ statements }) => statements)).toEqual(sent);

  await shop.direct.query("update tally set n = n + 100");
  await shop.undo();
  expect(await shop.direct.query("select n from tally")).toEqual([{ n: 100 }]);
});

test("an approval covers a transaction whether or not its writes' verdicts were cached", async () => {
  await using shop = await startShop();
  const rename = (id) => ({ text: "update item set name = $1 where id = $2", values: ["renamed", id] });
  const attempt = async (agent, id) => {
    for (const sql of ["begin", rename(id), "delete from item where id = 1", "commit"]) await agent.query(sql);
  };
  await shop.approve(await heldFor(attempt(await shop.connect(), 9)));

  await untilCached(() => shop.agent.query(rename(0)));
  await heldFor(attempt(shop.agent, 8));
  await untilCached(() => shop.agent.query(rename(0)));
  await attempt(shop.agent, 9);
  expect(await shop.direct.query("select id from item where name = 'renamed'")).toEqual([{ id: 9 }]);
});

test("a freeze stops a write with a cached verdict before it runs", async () => {
  await using shop = await startShop();
  const write = () => shop.agent.query("update item set name = 'x' where id = 0");
  await untilCached(write);
  await shop.ledger.freeze("an incident");
  await expect.poll(() => write().then(() => "", String)).toMatch(/an incident/);
});

test("statements that Postgres rejected in a Parse have no cached verdict as a Query", async () => {
  await using shop = await startGateway("create table item (id int); insert into item values (1)");
  using client = await WireClient.to(shop.url);
  const both = "select 1; delete from item";
  const replies = await client.transcript([extended(both), SYNC, query(both)]);
  expect(replies).toContainEqual(expect.stringMatching(/^E 42501 belay: blocked/));
  expect(await shop.direct.query("table item")).toEqual([{ id: 1 }]);
});

test("a read that comes alone draws the same replies each time, errors too, and keeps its statement", async () => {
  await using shop = await startGateway("create table item (id int); insert into item values (0), (2)");
  using relayed = await WireClient.to(shop.url);
  using direct = await WireClient.to(shop.direct.url);
  const relay = vi.spyOn(BackendConnection.prototype, "relay");
  onTestFinished(() => relay.mockRestore());
  const share = "select 4 / id from item where id = $1";
  const requests = [
    [parse(share, "share"), SYNC],
    ...["2", "0", "2", "x", "2"].flatMap((id) => [
      [query(`select 4 / id from item where id = '${id}'`)],
      [extended(share, id), SYNC],
      [bind("", "", [id]), describe("P"), execute(), SYNC],
      [bind("share", "", [id]), execute(), SYNC],
      [execute(), SYNC],
    ]),
  ];
  for (const request of requests)
    expect(await relayed.send(...request).until("Z")).toEqual(await direct.send(...request).until("Z"));
  expect(relay).toHaveBeenCalled();
});

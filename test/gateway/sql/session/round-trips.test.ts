import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { startGateway, type TestGateway } from "../../../support/gateway.ts";

const SHOP = `
  create table item (id int primary key, n int check (n >= 0));
  create table stamped (id int primary key, n int, at timestamptz);
  create function stamp() returns trigger language plpgsql as 'begin new.at = now(); return new; end';
  create trigger stamp before update on stamped for each row execute function stamp();
  create table secret (id int); create view shown as select id from item;
  insert into item select generate_series(1, 9), 0; insert into stamped values (1, 0)`;

const MARK = "/* agent */";
/** Longer than a verdict is trusted without a guard. */
const pause = () => sleep(1050);

let trips = 0;
let shop: TestGateway;

// A trip begins when bytes go up after some came down.
const relay = createServer((near) => {
  const far = connect(Number(new URL(inject("clusterUrl")).port), "127.0.0.1");
  let [isAgent, isAnswered] = [false, false];
  near.on("data", (bytes) => {
    isAgent ||= bytes.includes(MARK);
    trips += Number(isAgent && isAnswered);
    isAnswered = false;
  });
  far.on("data", () => (isAnswered = true));
  for (const [from, to] of [
    [near, far],
    [far, near],
  ])
    from
      .setNoDelay()
      .on("error", () => to.destroy())
      .pipe(to);
});

beforeAll(async () => {
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const cluster = Object.assign(new URL(inject("clusterUrl")), { port: relay.address().port }).href;
  shop = await startGateway(SHOP, { BELAY_GATE: "guarantee", BELAY_GATE_GUARANTEE_UNPROVABLE: "block" }, { cluster });
  await shop.agent.query(`select ${MARK} 1`);
});

afterAll(async () => {
  await shop[Symbol.asyncDispose]();
  relay.close();
});

async function tripsOf(sql, values?) {
  const before = trips;
  await shop.agent.query(sql, values);
  return trips - before;
}

const valueOf = async (sql) => Object.values((await shop.direct.query(sql))[0])[0];
const inserts = (first, ns = Array(20).fill(0)) =>
  ns.map((n, index) => `insert into item values (${first + index}, ${n});`).join("");

test("after a pause a read takes one trip and a write two, in either protocol and under triggers", async () => {
  const work = [
    [1, "select n from item where id = 1"],
    [1, "select n from item where id = $1", [1]],
    [2, "update item set n = n + 1 where id = 1"],
    [2, "update item set n = n + 1 where id = $1", [1]],
    [2, "update stamped set n = n + 1 where id = 1"],
    [2, "update stamped set n = n + 1 where id = $1", [1]],
  ] as const;
  for (const [, sql, values] of work) await tripsOf(sql, values);
  await pause();
  for (const [wanted, sql, values] of work) expect([sql, await tripsOf(sql, values)]).toEqual([sql, wanted]);
  expect(await valueOf("select (select n from item where id = 1) || '/' || (select n from stamped)")).toBe("4/4");
  expect(await shop.actions()).toMatchObject(Array(8).fill({ band: "automatic", proof: { drilled: true } }));
});

test("twenty inserts in one query take two trips, and each has its own reply", async () => {
  await shop.agent.query(inserts(100));
  const before = trips;
  const results = await shop.agent.query(`${inserts(200)}insert into item values (300, 0);`);
  expect(trips - before).toBe(2);
  expect(results.map(({ command, rowCount }) => `${command} ${rowCount}`)).toEqual(Array(21).fill("INSERT 1"));
});

test.for(["", "begin"])(
  "the one that fails gives the only error, and nothing of its query stays (%s)",
  async (begin) => {
    await shop.agent.query(begin!);
    await expect(shop.agent.query(inserts(1, [0, 0, 0]))).rejects.toMatchObject({ code: "23505" });
    await shop.agent.query("rollback");
    await shop.agent.query(begin!);
    await expect(
      shop.agent.query(`${inserts(400, [0, 0])}${inserts(1, [0])}${inserts(402, [0])}`),
    ).rejects.toMatchObject({ code: "23505" });
    await shop.agent.query("commit");
    expect(await valueOf("select count(*)::int from item where id >= 400")).toBe(0);
  },
);

test("a changed catalog costs trips, and neither the statement nor its transaction", async () => {
  const write = (id, values?) => shop.agent.query(`update stamped set n = n + 1 where id = ${id}`, values);
  const before = await valueOf("select n from stamped");
  let changes = 0;
  const change = () =>
    shop.asOwner(
      `create or replace function stamp() returns trigger language plpgsql as 'begin new.at = now(); /* ${changes++} */ return new; end'`,
    );
  for (const [begin, end] of [
    ["", ""],
    ["begin", "commit"],
  ]) {
    await shop.agent.query(begin!);
    for (const send of [
      () => write(1),
      () => write("$1", [1]),
      () => shop.agent.query("select 1 from item where id = 2;update stamped set n = n + 1 where id = 1"),
    ]) {
      await send();
      await change();
      expect([await send()].flat().at(-1).rowCount).toBe(1);
    }
    await shop.agent.query(end!);
  }
  expect(await valueOf("select n from stamped")).toBe(before + 12);
});

test("what has come to mean something forbidden does not run on its old verdict", async () => {
  const reads = [["select id from shown where id = 1"], ["select id from shown where id = $1", [1]]] as const;
  const other = await shop.connect();
  await shop.agent.query(...reads[0]);
  await other.query(...reads[1]);
  await shop.asOwner("create or replace view shown as select step as id from belay.image");
  await pause();
  await expect(shop.agent.query(...reads[0])).rejects.toMatchObject({ code: "42501" });
  await expect(other.query(...reads[1])).rejects.toMatchObject({ code: "42501" });
  expect((await other.query("select 1 as one")).rows).toEqual([{ one: 1 }]);
});

test("ADD COLUMN takes four trips", async () => {
  expect(await tripsOf("alter table secret add column note text")).toBe(4);
  expect((await shop.actions()).at(-1)).toMatchObject({ band: "automatic", proof: { drilled: true } });
});

test("a lock that ADD COLUMN does not get in time is its only error", async () => {
  const agent = await shop.connect({ lock_timeout: 20 });
  await shop.direct.query("begin; lock secret");
  await expect(agent.query("alter table secret add column late text")).rejects.toMatchObject({ code: "55P03" });
  await shop.direct.query("rollback");
  await agent.query("alter table secret add column late text");
});

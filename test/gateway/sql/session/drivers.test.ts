import { once } from "node:events";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import copyStreams from "pg-copy-streams";
import Cursor from "pg-cursor";
import postgres from "postgres";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../../support/gateway.ts";
import { psql } from "../../../support/programs.ts";

let shop;
beforeAll(async () => {
  shop = await startGateway("create table item (id int primary key, name text)", { BELAY_GATE: "guarantee" });
});
afterAll(() => shop[Symbol.asyncDispose]());

/** A run whose work is undone when the test ends, which has to leave the table empty again. */
async function undoneRun() {
  const run = await shop.newRun();
  onTestFinished(async () => {
    await run.undo();
    expect(await shop.state()).toEqual({ item: [] });
  });
  return run;
}

test.each([true, false])("postgres.js pipelines reads, writes and refusals, with prepare %s", async (prepare) => {
  const sql = postgres((await undoneRun()).url, { max: 1, prepare });
  const numbers = [1, 2, 3, 4, 5, 6, 7, 8];
  const selected = await Promise.all(numbers.map((n) => sql`select ${n}::int as n`));
  expect(selected.map(([row]) => row?.n)).toEqual(numbers);

  const add = (id) => sql`insert into item values (${id})`;
  const outcomes = await Promise.allSettled([
    add(1),
    add(1),
    sql`delete from item`,
    add(2),
    sql.begin((tx) => tx`insert into item values (3)`),
  ]);
  expect(outcomes.map((outcome) => (outcome.status === "rejected" ? outcome.reason.code : "ok"))).toEqual([
    "ok",
    "23505",
    "42501",
    "ok",
    "ok",
  ]);
  expect(await sql`select id from item order by id`.values()).toEqual([[1], [2], [3]]);
  await sql.end();
});

test.each(["select generate_series(1, 250)", "insert into item select generate_series(1, 250) returning id"])(
  "pg-cursor reads 100 rows at a time from: %s",
  async (sql) => {
    const { agent } = await undoneRun();
    const cursor = agent.query(new Cursor(sql));
    const pages = [await cursor.read(100), await cursor.read(100), await cursor.read(100)];
    expect(pages.map(({ length }) => length)).toEqual([100, 100, 50]);
    expect((await agent.query("select 1")).rowCount).toBe(1);
  },
);

test("pg-copy-streams copies in and out", async () => {
  const { agent, actions } = await undoneRun();
  const lines = Array.from({ length: 2000 }, (_, id) => `${id}\t${"x".repeat(500)}\n`);
  await pipeline(Readable.from(lines), agent.query(copyStreams.from("copy item from stdin")));
  expect(await text(agent.query(copyStreams.to("copy item to stdout")))).toBe(lines.join(""));
  expect(await actions()).toMatchObject([{ score: 100, effects: [{ op: "insert", rows: 2000 }] }]);
});

test("psql copies, recovers from an error by savepoint, and shows a refusal whole", async () => {
  const script = String.raw`\set ON_ERROR_STOP off
    \set ON_ERROR_ROLLBACK on
    begin;
    copy item from stdin;
1	one
\.
    truncate item;
    commit;
    table item;`;
  const { stdout, stderr } = await psql((await undoneRun()).url, script);
  expect(stdout).toBe("BEGIN\nCOPY 1\nCOMMIT\n1|one\n");
  expect(stderr).toMatch(/ERROR: {2}belay: blocked: .*\nDETAIL: .*\nHINT: /);
});

test("a statement and a parameter of 20 MiB are judged and run", async () => {
  const { agent } = await shop.newRun();
  const big = "x".repeat(20 * 2 ** 20);
  await agent.query("begin");
  await agent.query(`insert into item values (1, '${big}')`);
  expect((await agent.query("select name = $1 as same from item", [big])).rows).toEqual([{ same: true }]);
  await expect(agent.query(`update item set name = '${big}'`)).rejects.toThrow(/builtin-no-where/);
  await agent.query("rollback");
});

test("start-up parameters take effect, and capture cannot be switched off by them", async () => {
  const run = await undoneRun();
  const client = await run.connect({
    options: "-c search_path=pg_temp -c default_transaction_isolation=serializable -c belay.seal=recorded",
  });
  expect((await client.query("show search_path")).rows).toEqual([{ search_path: "pg_temp" }]);
  await client.query("insert into public.item values (1)");
  expect(await run.actions()).toMatchObject([{ score: 100 }]);
});

test("an idle listener is notified", async () => {
  await shop.agent.query("listen news");
  const notified = once(shop.agent, "notification");
  await shop.direct.query("notify news, 'hello'");
  expect(await notified).toMatchObject([{ channel: "news", payload: "hello" }]);
});

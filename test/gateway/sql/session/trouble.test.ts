import { once } from "node:events";
import postgres from "postgres";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { startGateway } from "../../../support/gateway.ts";
import { copyData, COPY_DONE, extended, FLUSH, parse, query, SYNC, WireClient } from "./wire-client.ts";

let shop;
beforeAll(async () => {
  shop = await startGateway(
    `create table item (id int primary key);
     create table slow (id int); create table legacy (n int);
     insert into legacy values (-1); alter table legacy add check (n > 0) not valid;
     create function nap() returns trigger language plpgsql as $$ begin perform pg_sleep(60); return null; end $$;
     create constraint trigger nap after insert on slow initially deferred for each row execute function nap()`,
    { BELAY_GATE: "guarantee" },
  );
});
afterAll(() => shop[Symbol.asyncDispose]());
afterEach(async () => {
  // Nothing committed, no lock is left, and the other connections go on.
  await shop.direct.query("begin; set local lock_timeout = '20s'; lock table item, slow; commit");
  expect(await shop.state()).toEqual({ item: [], slow: [], legacy: ["(-1)"] });
  await shop.agent.query("select 1");
});

const ADD = "insert into item values (1)";
const SLOW_WRITE = "insert into item select 1 from pg_sleep(60)";
const waitingOn = (event) =>
  shop.direct.query("select pid from pg_stat_activity where datname = current_database() and wait_event = $1", [event]);
const untilWaitingOn = (event) => expect.poll(() => waitingOn(event)).toHaveLength(1);

test.each([
  ["an error", "insert into item values (1), (1)", "E 23505"],
  ["a refusal", "truncate item", "E 42501"],
])("%s comes without a Sync, and the rest of the batch is skipped", async (_, sql, error) => {
  using client = await WireClient.to(shop.url);
  await client.send(extended(ADD), extended(sql)).until(error);
  expect(await client.send(extended(ADD), FLUSH, SYNC).until("Z")).toEqual(["Z I"]);
});

test("a refusal at the commit ends the transaction, by either protocol", async () => {
  using client = await WireClient.to(shop.url);
  const unprovable = "delete from legacy where n < 0";
  const held = expect.stringMatching(/^E 42501 belay: held/);
  expect(await client.send(query(unprovable)).until("Z")).toEqual([held, "Z I"]);
  expect(await client.send(extended(unprovable), SYNC).until("Z")).toEqual(["1", "2", "C DELETE 1", held, "Z I"]);
  await client.send(query(`begin; ${unprovable}`)).until("Z T");
  expect(await client.send(extended("commit"), extended(ADD), SYNC).until("Z")).toEqual(["1", "2", held, "Z I"]);
});

test("messages may arrive one byte at a time", async () => {
  using client = await WireClient.to(shop.url);
  for (const byte of Buffer.concat([extended("select $1::int", "7"), SYNC])) {
    client.send(Buffer.of(byte));
    await new Promise(setImmediate);
  }
  expect(await client.until("Z")).toEqual(["1", "2", "D 7", "C SELECT 1", "Z I"]);
});

test("statement_timeout ends a write, and the connection goes on", async () => {
  const client = await shop.connect({ options: "-c statement_timeout=1000" });
  await expect(client.query(SLOW_WRITE)).rejects.toMatchObject({ code: "57014" });
  await client.query("reset all");
});

test.each([
  ["a write", SLOW_WRITE],
  ["the proof", "insert into slow values (1)"],
])("a cancel request ends %s", async (_, statement) => {
  const sql = postgres(shop.url, { max: 1 });
  const running = sql.unsafe(statement).execute();
  await untilWaitingOn("PgSleep");
  void running.cancel();
  await expect(running).rejects.toMatchObject({ code: "57014" });
  expect(await sql`select 1`.values()).toEqual([[1]]);
  await sql.end();
});

test("a client that does not read holds the server back", async () => {
  using client = await WireClient.to(shop.url);
  client.send(query("select repeat(chr(1), 1000000) from generate_series(1, 100)"), query("select 7"));
  await untilWaitingOn("ClientWrite");
  for (let row = 0; row <= 100; row++) await client.frame((header) => header.readInt32BE(1) - 4);
  expect(await client.until("D")).toEqual(["C SELECT 100", "Z I", "T 1 ?column?", "D 7"]);
});

test("a server that does not read holds the client back", async () => {
  using client = await WireClient.to(shop.url);
  await shop.direct.query(`begin; ${ADD}`);
  await client.send(query("begin; copy item from stdin")).until("G");
  const padding = copyData(`${"0".repeat(65_000)}1\n`);
  for (let chunk = 0; chunk < 1000; chunk++) client.socket.write(padding);
  await expect
    .poll(() =>
      shop.direct.query("select from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))"),
    )
    .toHaveLength(1);
  expect(client.socket.writableLength).toBeGreaterThan(0);

  await shop.direct.query("rollback");
  expect(await client.send(COPY_DONE).until("Z")).toEqual([expect.stringMatching(/^E 23505/), "Z E"]);
});

test.each(
  Object.entries<[Buffer[], string]>({
    "in a block": [[query(`begin; ${ADD}`)], "Z"],
    "before its Sync": [[extended(ADD), FLUSH], "C"],
    "during COPY": [[query("copy item from stdin"), copyData("1\n")], "G"],
    "in the middle of a message": [[query(`begin; ${ADD}`), query("commit").subarray(0, 8)], "Z"],
    "with rows unread": [[query(`begin; ${ADD}; select repeat('x', 1000000) from generate_series(1, 50)`)], "T"],
  }),
)("a client that vanishes %s commits nothing", async (_, [frames, reply]) => {
  using client = await WireClient.to(shop.url);
  expect(await client.send(...frames).until(reply)).not.toContainEqual(expect.stringMatching(/^E/));
});

test.each(
  Object.entries({
    "an unknown type": message("?"),
    "a negative length": Buffer.concat([Buffer.from("Q"), int32(-5)]),
    "a Sync of a gigabyte": Buffer.concat([Buffer.from("S"), int32(2 ** 30)]),
    "a query without its end": message("Q", Buffer.from("commit")),
    "an empty Bind": message("B"),
    "an empty FunctionCall": message("F"),
    "a Parse that stops short": message("P", parse("select 1").subarray(5, -1)),
    "a Describe of neither kind": message("D", Buffer.from("X\0")),
  }),
)("%s is a protocol error", async (_, frame) => {
  using client = await WireClient.to(shop.url);
  await client.send(query(`begin; ${ADD}`)).until("Z");
  expect(await client.send(frame).until("E")).toEqual([expect.stringMatching(/^E 08P01/)]);
});

test("when Postgres ends the connection, the client hears why", async () => {
  using client = await WireClient.to(shop.url);
  client.send(query("insert into slow values (1)"));
  await untilWaitingOn("PgSleep");
  await shop.direct.query("select pg_terminate_backend($1)", [(await waitingOn("PgSleep"))[0].pid]);
  expect(await client.until("E")).toEqual([expect.stringMatching(/^E 57P01 terminating connection/)]);
});

test("stopping a run ends its statement, and revoking it ends its login", async () => {
  const run = await shop.newRun();
  const stopped = run.agent.query(SLOW_WRITE).catch((error) => error);
  await untilWaitingOn("PgSleep");
  await shop.ledger.stopRun(run.run);
  expect(await stopped).toMatchObject({ code: "57P01", message: `belay: run ${run.run} was stopped` });

  const revoked = once(await run.connect(), "error");
  await shop.ledger.revokeRun(run.run);
  expect(await revoked).toMatchObject([{ message: `belay: run ${run.run} was revoked` }]);
  await expect(run.connect()).rejects.toMatchObject({ code: "28P01" });
});

test("while Postgres is away logins say so, and afterwards they work again", async () => {
  await using away = await startGateway("create table item (id int)");
  const allow = (yes) => shop.direct.query(`alter database ${away.direct.name} allow_connections ${yes}`);
  await away.agent.query(`begin; ${ADD}`);
  await allow(false);
  await away.direct.query(
    "select pg_terminate_backend(pid, 20000) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()",
  );
  await expect(away.connect()).rejects.toThrow(/not currently accepting connections/);

  await allow(true);
  await (await away.connect()).query("insert into item values (2)");
  expect(await away.state()).toEqual({ item: ["(2)"] });
  expect(await away.actions()).toHaveLength(1);
});

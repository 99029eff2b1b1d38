import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";
import { FailedLogins, FREE_FAILURES } from "../../../gateway/sql/login/failed-logins.ts";
import { int32 } from "../../../gateway/sql/wire/encode.ts";
import { query } from "../../cli/belay.ts";
import { RawClient } from "../sql/login/raw-client.ts";
import { startRelay } from "../sql/login/relay.ts";
import { WireClient } from "../sql/session/wire-client.ts";
import { startGateway } from "../../support/gateway.ts";
import { MOVE_FUNCTION } from "../../support/outside-effect.ts";

let shop;
beforeAll(async () => {
  shop = await startGateway(`create sequence ticket; ${MOVE_FUNCTION}`, {
    BELAY_GATE: "guarantee",
    BELAY_MAX_CONNECTIONS: "2",
    BELAY_MAX_MESSAGE_BYTES: "1MB",
    BELAY_MAX_PENDING_APPROVALS: "2",
  });
});
afterAll(() => shop[Symbol.asyncDispose]());
const alone = () => expect.poll(() => shop.gateway.connections()).toBe(1);

test("a full port says so, and serves again when a connection leaves", async () => {
  const second = await shop.connect();
  await expect(shop.connect()).rejects.toMatchObject({
    code: "53300",
    message: expect.stringContaining("BELAY_MAX_CONNECTIONS"),
  });
  await second.end();
  await expect.poll(() => query(shop.url, "select 1 as n").catch(String)).toEqual([{ n: 1 }]);
  await alone();
});

test("connections that never log in give way to one that does", async () => {
  const silent = [RawClient.to(shop.gateway.port), RawClient.to(shop.gateway.port)];
  await Promise.all(silent.map(({ socket }) => once(socket, "connect")));
  expect(await query(shop.url, "select 1 as n")).toEqual([{ n: 1 }]);
  expect(await silent[0].error()).toBe("FATAL 53300 belay: too many connections are waiting to log in");
  for (const { socket } of silent) socket.destroy();
  await alone();
});

test("a message over the limit is refused from its header", async () => {
  using client = await WireClient.to(shop.url);
  expect(await client.send(Buffer.from("Q"), int32(2 ** 20 + 1)).until("E")).toEqual([
    "E 08P01 belay: a message of 1048577 bytes is over the limit of 1048576 (BELAY_MAX_MESSAGE_BYTES)",
  ]);
});

test("a run with too many pending approvals is blocked from asking for another", async () => {
  const ask = (value) => shop.agent.query(`select move('ticket', ${value})`).catch(({ message }) => message);
  const [first] = [await ask(1), await ask(2)];
  expect(await ask(3)).toMatch(/^belay: blocked.*already waits for 2 approvals/);
  expect(await ask(1)).toBe(first);

  await shop.ledger.closeApproval(/apr_\w+/.exec(first)?.[0], "denied");
  expect(await ask(3)).toMatch(/^belay: held/);
});

test("nesting of 1,000 levels is understood, and what is too deep does not run unjudged", async () => {
  const { agent } = await shop.newRun();
  const nested = (levels) => agent.query(`select ${"abs(".repeat(levels)}1${")".repeat(levels)} as n`);
  expect((await nested(1000)).rows).toEqual([{ n: 1 }]);
  await expect(nested(100_000)).rejects.toMatchObject({ code: "42601" });
  await expect(agent.query(`select ${"1+".repeat(100_000)}1`)).rejects.toThrow(/stack depth limit exceeded/);
  await agent.end();
});

test("failed logins slow the next ones under that name, and never keep the right password out", async () => {
  let pauses = 0;
  await using relay = await startRelay(shop.direct.url, { failedLogins: new FailedLogins(async () => pauses++) });
  const wrong = (user?) =>
    expect(query(relay.url("", { user, password: "guess" }), "")).rejects.toMatchObject({ code: "28P01" });
  for (let guess = 0; guess < FREE_FAILURES; guess++) await wrong();
  await wrong("another");
  expect(pauses).toBe(0);

  await wrong();
  const url = new URL(relay.url());
  url.pathname = shop.direct.name;
  expect([await query(url.href, "select 1 as n"), pauses]).toEqual([[{ n: 1 }], 2]);
});

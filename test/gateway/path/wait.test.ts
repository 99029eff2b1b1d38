import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { denyApproval } from "../../../authority/approvals.ts";
import { parseBackendUrl } from "../../../base/backend.ts";
import { cancelOnBackend } from "../../../gateway/sql/login/cancel-on-backend.ts";
import { int32 } from "../../../gateway/sql/wire/encode.ts";
import { bind, describe, execute, parse, query, SYNC, WireClient } from "../sql/session/wire-client.ts";
import { DELETE, startShop } from "./held.ts";

const env = { BELAY_HOLD_WAIT: "1m" };
const RETURNING = "delete from item where id <= 2 returning id";

async function nextPending({ ledger }, besides?) {
  const find = async () => (await ledger.pendingApprovals()).find(({ id }) => id !== besides)?.id;
  await expect.poll(find).toBeDefined();
  return find();
}

test.each([
  ["simple", [query(RETURNING)], []],
  ["extended", [parse(RETURNING, "named"), bind("named"), describe("P"), execute(), SYNC], ["1", "2"]],
])("the %s protocol waits without a lock, and its client sees one execution", async (_, frames, opening) => {
  await using shop = await startShop({ env });
  using client = await WireClient.to(shop.url);
  const replies = client.send(...frames).until("Z");
  const first = await nextPending(shop);
  await shop.direct.query("begin; lock table item nowait; update item set name = 'edited' where id = 1; commit");
  await shop.approve(first);

  await shop.approve(await nextPending(shop, first));
  expect(await replies).toEqual([...opening, "T 1 id", "D 1", "D 2", "C DELETE 2", "Z I"]);
  expect(await shop.count()).toBe(18);
});

test("a statement that cannot be rehearsed waits too, and a denial ends a wait", async () => {
  await using shop = await startShop({ env });
  const moved = shop.agent.query("select move('tickets', $1)", [50]);
  await shop.approve(await nextPending(shop));
  expect((await moved).rows).toEqual([{ move: "50" }]);

  const refused = shop.agent.query(DELETE).catch(({ message }) => message);
  await denyApproval(shop.ledger, await nextPending(shop));
  expect(await refused).toMatch(/^belay: blocked: .* denied/);
});

test("a cancel request ends the wait, and an approval then executes nothing", async () => {
  await using shop = await startShop({ env });
  const { processID, secretKey } = shop.agent as unknown as { processID: number; secretKey: number };
  const key = Buffer.concat([int32(processID), int32(secretKey)]);
  const cancelled = shop.agent.query("delete from item where id = $1", [1]).catch(({ code }) => code);
  const id = await nextPending(shop);
  await cancelOnBackend(parseBackendUrl(shop.url, "the URL"), key);
  expect(await cancelled).toBe("57014");

  await shop.approve(id);
  expect((await shop.agent.query("table item")).rowCount).toBe(20);
});

test("a client that leaves ends its wait, and an explicit transaction never waits", async () => {
  await using shop = await startShop({ env });
  const client = await WireClient.to(shop.url);
  client.send(query(DELETE));
  await nextPending(shop);
  client[Symbol.dispose]();
  await expect.poll(() => shop.gateway.connections()).toBe(1);

  await shop.agent.query("begin");
  await shop.agent.query(DELETE);
  await shop.held("commit");
});

test("a wait that runs out is a plain hold, of which the webhook is told once", async () => {
  const events: unknown[] = [];
  const webhook = createServer((request, response) => {
    void json(request).then((event) => response.end(String(events.push(event))));
  });
  await once(webhook.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void webhook.close());
  const url = `http://127.0.0.1:${(webhook.address() as AddressInfo).port}/`;
  await using shop = await startShop({ env: { BELAY_HOLD_WAIT: "50ms", BELAY_NOTIFY_URL: url } });

  const id = await shop.held(DELETE);
  expect(await shop.held(DELETE)).toBe(id);
  const other = await shop.held("delete from item where id = $1", [9]);
  await expect.poll(() => events).toMatchObject([{ event: "hold", approval: id, run: shop.run }, { approval: other }]);
});

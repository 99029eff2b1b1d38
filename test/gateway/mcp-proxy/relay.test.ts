import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readIncoming } from "../../../gateway/mcp-proxy/wire.ts";
import { places, SHOP, startTools } from "./scene.ts";

async function shop({ tools = {}, ...options }: Record<string, unknown> = {}) {
  const at = places();
  const command = [...SHOP, join(at.folder, "log")];
  const scene = await startTools(at, { servers: { shop: { command, tools } }, ...options });
  return {
    ...scene,
    host: await scene.connect({ command }),
    heard: () => readFileSync(join(at.folder, "log"), "utf8"),
  };
}

test("pages, _meta, progress, the server's requests, ids and big numbers pass as they are", async () => {
  const { host, heard, actions } = await shop({ mode: "guarantee" });
  const names: string[] = [];
  for (let cursor; names.length === 0 || cursor;) {
    const { result } = await host.ask("tools/list", { cursor });
    names.push(...result.tools.map(({ name }) => name));
    cursor = result.nextCursor;
  }
  expect(names).toEqual(["echo", "slow", "status", "query", "order"]);

  const line = `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call", "params":{"name":"echo","arguments":{"n":1.10e400},"_meta":{"progressToken":"p","x/y":1}}}`;
  host.lines.length = 0;
  host.write(line);
  await expect.poll(() => host.lines.at(-1)).toBe(`{"jsonrpc":"2.0", "id":9007199254740993,"result":{"got":${line}}}`);
  expect(host.lines.slice(0, -1).map((one) => JSON.parse(one).params?.progress ?? "asks")).toEqual([1, 2, 3, "asks"]);
  host.send({ id: "asked", result: { roots: [] } });
  await expect.poll(heard).toContain('"id":"asked","result":{"roots":[]}');

  expect(await actions()).toEqual([]);
  expect((await host.call("order")).text).toMatch(/^belay: held for approval apr_\w+: order was not called/);
  expect(heard()).not.toContain('"order"');
});

test("a cancellation reaches the server, and a call that is cancelled at the gate never runs", async () => {
  const { host, heard, actions } = await shop();
  void host.ask("tools/call", { name: "slow" }, "s");
  await expect.poll(heard).toContain('"name":"slow"');
  host.send({ method: "notifications/cancelled", params: { requestId: "s" } });
  await expect.poll(heard).toContain('"requestId":"s"');

  void host.ask("tools/call", { name: "order" }, "o");
  host.send({ method: "notifications/cancelled", params: { requestId: "o" } });
  await host.call("status");
  await host.close();
  expect(heard()).not.toContain('"order"');
  expect((await actions()).filter(({ status }) => status !== "failed")).toEqual([]);
});

test("the file overrules a hint, and rules see the SQL and the objects in the arguments", async () => {
  const { host, heard } = await shop({
    mode: "guarantee",
    tools: {
      echo: { effect: "external" },
      query: { effect: "read", sql: ["/sql"] },
      status: { effect: "read", objects: [{ bucket: "/bucket", key: "/key" }] },
    },
    rules: [
      { id: "pay", match: { table: "payments" }, verdict: "block" },
      { id: "keys", match: { bucket: "b", key: "*.pem" }, verdict: "block" },
    ],
  });
  const query = async (sql) => (await host.call("query", { sql })).text;
  expect((await host.call("echo")).text).toContain("held for approval");
  expect(await query("select count(*) from orders where id > 1::int")).not.toContain("belay");
  expect(await query("select * from orders, public.payments")).toContain("rule pay");
  expect(await query("select 1; delete from orders")).toContain("rule builtin-no-where");
  expect(await query("drop table orders")).toContain("rule builtin-drop");
  for (const sql of ["update orders set a = 1 where id = 2", "select wipe()", "delete `orders`"])
    expect(await query(sql)).toContain("held for approval");
  expect(await query(["drop table orders"])).toContain("blocked");
  expect((await host.call("query", { SQL: "drop table orders" })).text).toContain("blocked");
  expect((await host.call("status", { bucket: "b", key: "a.pem" })).text).toContain("rule keys");
  expect(heard().match(/tools\/call/g)).toHaveLength(1);
});

const CALL = '"method":"tools/call","params":{"name":"order"}';

test.each([
  `[{"id":1,${CALL}}]`,
  `[[{"id":1,${CALL}}]]`,
  `{"id":1,${CALL},"method":"ping"}`,
  `{"id":1,${CALL},"m\\u0065thod":"ping"}`,
  `{"id":1,"method":"ping","Method":"tools/call"}`,
  `{"id":1,"method":"tools/call","params":{"name":"echo","name":"order"}}`,
  `{"id":1,"method":"tools/call","params":{"name":"echo","NAME":"order"}}`,
  `{"id":1,"method":"tools/call","params":{"name":"echo"},"paramſ":{"name":"order"}}`,
  `{"id":1,"method":"tools/call","params":{"name":"order "}}`,
  `{"id":1,"method":"Tools/Call "}`,
  `{"id":1,"method":["tools/call"]}`,
  `{${CALL}}`,
  `{"id":1,${CALL},}`,
  `{"id":1,"method":"ping"}{"id":2,${CALL}}`,
  "[".repeat(100_000),
])("a line that a server might read as another call is not passed on: %#", (line) => {
  expect(readIncoming(Buffer.from(line)).is).toBe("refused");
});

test("an escaped method is still a call, and a CR cannot start a second message", () => {
  expect(readIncoming(Buffer.from('\uFEFF{"id":1,"method":"tools\\/c\\u0061ll","params":{"name":"a"}}\r')).is).toBe(
    "call",
  );
  const hidden = readIncoming(Buffer.from(`{"method":"ping","params":\r{"id":1,${CALL}}\r}`));
  expect(hidden).toMatchObject({ is: "other", text: expect.not.stringContaining("\r") });
});

test("the gate gets the id and the arguments exactly as they were written", () => {
  const property = fc.property(fc.bigInt(), fc.dictionary(fc.string(), fc.jsonValue()), (id, given) => {
    const written = JSON.stringify({ id: 1, arguments: given });
    const line = `{"params":{"_meta":{"arguments":2},"arguments": ${written} ,"name":"a"},"method":"tools/call","id":${id}}`;
    expect(readIncoming(Buffer.from(line))).toMatchObject({ id: String(id), arguments: written, text: line });
  });
  fc.assert(property, { seed: 8 });
});

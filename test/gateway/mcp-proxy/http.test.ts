import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { json, text } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer as StatelessServer } from "@modelcontextprotocol/server";
import { expect, onTestFinished, test } from "vitest";
import { startTools } from "./scene.ts";

async function listen(handle: (...given: Parameters<RequestListener>) => Promise<unknown>) {
  const server = createServer((request, response) => void handle(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp?token=hunter2`;
}

test.each([true, false])(
  "a stock server with sessions works, also after it forgets one (JSON: %s)",
  async (enableJsonResponse) => {
    const sessions = new Map();
    const methods: unknown[] = [];
    let latest: McpServer | undefined;
    const url = await listen(async (request, response) => {
      methods.push(request.method);
      const id = request.headers["mcp-session-id"];
      if (id)
        return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
      const transport = new StreamableHTTPServerTransport({
        enableJsonResponse,
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (made) => void sessions.set(made, transport),
      });
      latest = new McpServer({ name: "stock", version: "1" });
      latest.registerTool("post", {}, () => ({ content: [{ type: "text", text: "posted" }] }));
      await latest.connect(transport);
      return transport.handleRequest(request, response);
    });
    const { connect, actions } = await startTools();
    const host = await connect({ url });
    expect((await host.call("post")).text).toBe("posted");
    await expect.poll(() => (latest?.sendToolListChanged(), host.lines.join())).toContain("tools/list_changed");
    sessions.clear();
    expect((await host.call("post")).text).toBe("posted");
    await host.close();
    expect(methods.at(-1)).toBe("DELETE");
    expect(await actions()).toMatchObject([{ status: "committed" }, { status: "committed" }]);
    expect(JSON.stringify(await actions())).not.toContain("hunter2");
  },
);

test("stateless requests get their headers; a broken stream is resumed, or else leaves the call unknown", async () => {
  const tools = [{ name: "pöst", inputSchema: { properties: { zone: { "x-mcp-header": "Zone" } } } }];
  let broken;
  const url = await listen(async (request, response) => {
    const stream = () => response.writeHead(200, { "content-type": "text/event-stream" });
    const answer = (id, result) =>
      stream().end(`data: {"id":${JSON.stringify(id)},\r\ndata: "result":${JSON.stringify(result)}}\n\n`);
    if (request.method === "GET") return answer(broken, { resumedAt: request.headers["last-event-id"] });
    const { id, method, params } = (await json(request)) as ReturnType<typeof JSON.parse>;
    broken = id;
    if (method === "tools/list") return answer(id, { tools });
    if (params.name === "pause") return stream().end("id: 7\nretry: 1\ndata:\n\n");
    if (params.name === "denied") return response.writeHead(401).end();
    return params.name === "drop" ? response.destroy() : answer(id, { headers: request.headers });
  });
  const { connect, actions } = await startTools();
  const host = await connect({ url, greets: false });
  const _meta = { "io.modelcontextprotocol/protocolVersion": "2026-07-28" };
  expect((await host.call("pöst", { zone: "eu" }, { _meta })).headers).toMatchObject({
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": "=?base64?cMO2c3Q=?=",
    "mcp-param-zone": "eu",
  });
  expect(await host.call("pause")).toMatchObject({ resumedAt: "7" });
  expect((await host.call("denied")).text).toContain("HTTP 401");
  expect((await host.call("drop")).text).toContain("not known whether");
  expect((await actions()).map(({ status }) => status)).toEqual(["committed", "committed", "failed", "unknown"]);
});

test("a stock server of revision 2026-07-28 takes the proxy's requests", async () => {
  const handler = createMcpHandler(() => {
    const server = new StatelessServer({ name: "stock", version: "1" });
    server.registerTool("look", { annotations: { readOnlyHint: true } }, () => ({
      content: [{ type: "text", text: "seen" }],
    }));
    return server;
  });
  const url = await listen(async (request, response) => {
    const sent = { method: "POST", headers: request.headers as Record<string, string>, body: await text(request) };
    const answer = await handler.fetch(new Request("http://127.0.0.1/mcp", sent));
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });
  const host = await (await startTools(undefined, { mode: "guarantee" })).connect({ url, greets: false });
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  expect(await host.call("look", {}, { _meta })).toMatchObject({ text: "seen", resultType: "complete" });
  expect(await host.call("other", {}, { _meta })).toMatchObject({ isError: true, resultType: "complete" });
});

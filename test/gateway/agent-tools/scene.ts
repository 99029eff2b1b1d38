import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { onTestFinished } from "vitest";
import { Variables } from "../../../base/variables.ts";
import { toolServer } from "../../../cli/agent-tools/server.ts";
import { hookSettings } from "../../../cli/hook/settings.ts";

/** The official client. `call` gives a tool's answer, or `{ refusal }` with whatever came with it. */
export async function connectOver(transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  onTestFinished(() => client.close());
  async function call(name, input = {}, _meta?) {
    const { isError, content } = await client.callTool({ name, arguments: input, _meta });
    const [first = "", second = "{}"] = content.map((part) => (part.type === "text" ? part.text : ""));
    return isError ? { refusal: first, ...JSON.parse(second) } : JSON.parse(first);
  }
  return { client, call };
}

/** To a server in this process, which has these variables. */
export async function connect(env) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  await toolServer(hookSettings(new Variables(env))).connect(far);
  return connectOver(near);
}

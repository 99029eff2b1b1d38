import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";
import { messageOf } from "../../base/errors.ts";
import { errorOf, type Fault, Unanswered } from "../../client/gateway.ts";
import type { GateClient } from "../../gateway/mcp-proxy/request.ts";

/** The gate in the run's gateway, over connections that stay open. */
export function remoteGateClient(gateway: string): GateClient & { close(): void } {
  const transport = gateway.startsWith("https:") ? https : http;
  // Shorter than the gateway's own limit, so that no call is sent on a connection that it is closing.
  const agent = new transport.Agent({ keepAlive: true, timeout: 30_000 });

  const url = new URL(gateway);
  const { hostname, port, auth } = urlToHttpOptions(url);
  const headers = { "content-type": "application/json", authorization: `Basic ${btoa(auth ?? "")}` };

  /** With plain listeners, since this is on the path of every read. */
  const post = (path: string, body: string) =>
    new Promise<string>((resolve, reject) => {
      const request = transport.request({ hostname, port, path, method: "POST", headers, agent }, (response) => {
        let text = "";
        response.setEncoding("utf8").on("data", (chunk: string) => (text += chunk));
        response.on("end", () => resolve(text)).on("error", reject);
      });
      request.on("error", reject).end(body);
    });

  async function ask<T extends object>(route: string, body: object): Promise<T> {
    const text = await post(`/v1/mcp/${route}`, JSON.stringify(body)).catch((error: unknown) => {
      throw new Unanswered(`No answer from the gateway at ${url.host}: ${messageOf(error)}`);
    });
    const answer: T | Fault = JSON.parse(text);
    if ("error" in answer) throw errorOf(answer);
    return answer;
  }

  return {
    terms: (origin) => ask("terms", origin),
    admit: (call) => ask("calls", call),
    end: (action, ending) => ask("endings", { action, ending }),
    close: () => agent.destroy(),
  };
}

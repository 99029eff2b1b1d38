import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** An HTTP server that keeps what is posted to it. It answers with these statuses first, and then with 200. */
export async function startReceiver(statuses: number[] = []) {
  const received: { path?: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const server = createServer((request, response) => {
    void buffer(request).then((body) => {
      received.push({ path: request.url, headers: request.headers, body });
      response.writeHead(statuses.shift() ?? 200).end();
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const bodies = () => received.map(({ body }) => JSON.parse(body.toString()));
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, received, bodies };
}

import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { messageOf, Refused, UsageError } from "../base/errors.ts";
import type { Address, Destinations } from "./destinations.ts";
import { BOTH_WAYS, listening, splice } from "./relay.ts";

const HOP_HEADERS = /^(proxy-.*|connection|keep-alive|upgrade|te)$/;

export async function dial(destinations: Destinations, address: Address): Promise<Socket> {
  const vetted = (await destinations.vet(address)).map((one) => ({ address: one, family: isIP(one) }));
  const socket = connect({
    ...BOTH_WAYS,
    host: "vetted",
    port: address.port,
    autoSelectFamily: true,
    lookup: (_name, _options, found) => process.nextTick(found, null, vetted),
  });
  await once(socket, "connect");
  return socket;
}

/** An HTTP proxy on a Unix socket: CONNECT, and plain requests for http:// URLs. */
export function startProxy(path: string, destinations: Destinations, onRefusal: (reason: string) => void) {
  function faultOf(error: unknown) {
    if (error instanceof Refused) onRefusal(error.message);
    const status = error instanceof Refused ? 403 : error instanceof UsageError ? 400 : 502;
    return { status, body: `belay: ${status === 403 ? "blocked: " : ""}${messageOf(error)}\n` };
  }

  async function tunnel({ url = "" }: IncomingMessage, client: Duplex, head: Buffer) {
    const [, host, port] = /^([^\s/@]+):(\d{1,5})$/.exec(url) ?? [];
    if (!host) throw new UsageError("CONNECT needs HOST:PORT");
    const upstream = await dial(destinations, { host, port: Number(port) });
    client.write("HTTP/1.1 200 Connection established\r\n\r\n");
    upstream.write(head);
    splice(client, upstream);
  }

  async function forward(incoming: IncomingMessage, response: ServerResponse) {
    const url = URL.parse(incoming.url ?? "");
    if (url?.protocol !== "http:") throw new UsageError("this proxy takes CONNECT, or a full http:// URL");
    const upstream = await dial(destinations, { host: url.hostname, port: Number(url.port || 80) });
    response.on("close", () => upstream.destroy());
    const kept = Object.entries(incoming.headers).filter(([name]) => !HOP_HEADERS.test(name));
    const headers = { ...Object.fromEntries(kept), host: url.host };
    const outgoing = request(url, { method: incoming.method, headers, createConnection: () => upstream });
    incoming.pipe(outgoing.on("error", () => {}));
    const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
    pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.rawHeaders), () => {});
  }

  const server = createServer({ requestTimeout: 0 }, (incoming, response) => {
    forward(incoming, response).catch((error: unknown) => {
      const { status, body } = faultOf(error);
      response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(body);
    });
  });
  server.on("connect", (incoming, client, head) => {
    tunnel(incoming, client, head).catch((error: unknown) => {
      const { status, body } = faultOf(error);
      const length = Buffer.byteLength(body);
      client.resume().end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-length: ${length}\r\n\r\n${body}`);
    });
  });
  return listening(server, { path });
}

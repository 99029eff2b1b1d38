import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { parseBackendUrl } from "../../../../base/backend.ts";
import { scramVerifier } from "../../../../base/scram.ts";
import { acceptClient, type AcceptOptions, type Arrival } from "../../../../gateway/sql/login/accept-client.ts";
import { cancelOnBackend } from "../../../../gateway/sql/login/cancel-on-backend.ts";
import { connectBackend } from "../../../../gateway/sql/login/connect-backend.ts";
import { LoginFailure } from "../../../../gateway/sql/login/login-failure.ts";
import { encodeReport } from "../../../../gateway/sql/wire/report.ts";

export const AGENT = { user: "run_1", password: "agent-secret" };
const verifier = scramVerifier(AGENT.password);

/** A loopback server whose sockets are closed with it. */
export async function listen(serve: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => {
    sockets.push(socket);
    serve(socket);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    port: (server.address() as AddressInfo).port,
    async [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), "close");
    },
  };
}

/** The two handshakes, with nothing but pipes between them. */
export async function startRelay(backendUrl: string, options: Partial<AcceptOptions> = {}) {
  const backend = parseBackendUrl(backendUrl, "BELAY_BACKEND_URL");
  const verifierFor = async (user: string) => (user === AGENT.user ? verifier : undefined);
  const arrivals: Promise<Arrival>[] = [];

  async function serve(accepted: Socket) {
    const arriving = acceptClient(accepted, { verifierFor, ...options });
    arrivals.push(arriving);
    const arrival = await arriving;
    if (arrival.kind === "closed") return;
    const client = arrival.socket;
    if (arrival.kind === "cancel") {
      await cancelOnBackend(backend, arrival.key);
      client.end();
      return;
    }
    try {
      const { socket, greeting } = await connectBackend(backend, arrival.parameters);
      client.write(Buffer.concat(greeting));
      socket.pipe(client);
      client.on("close", () => socket.destroy());
      client.on("data", (bytes) => socket.write(bytes)).resume();
    } catch (error) {
      if (!(error instanceof LoginFailure)) throw error;
      client.end(encodeReport(error.report));
    }
  }

  const server = await listen(serve);
  const url = (query = "", { user = AGENT.user, password = AGENT.password } = {}) =>
    `postgresql://${user}:${password}@127.0.0.1:${server.port}/postgres?${query}`;
  return { ...server, arrivals, url };
}

import { type AddressInfo, BlockList, isIPv6, type Socket } from "node:net";
import { fastify, type FastifyPluginAsync, type FastifyRequest } from "fastify";
import { LIMITS } from "../base/limits.ts";
import { bearsToken } from "../base/operator-token.ts";
import { ConnectionLimit } from "../base/connection-limit.ts";
import type { Settings } from "../base/settings.ts";
import type { Metrics } from "./metrics.ts";

interface ControlOptions {
  settings: Pick<Settings, "host" | "httpPort" | "tls"> & Partial<Pick<Settings, "limits">>;
  metrics: Metrics;
  /** What runs can ask for. */
  routes?: FastifyPluginAsync | FastifyPluginAsync[];
  /** Beyond loopback, /metrics asks for it. */
  operatorToken?: string;
  /** Throws unless the request has a login. Asked before a large body is read. */
  checkLogin?: (request: FastifyRequest) => Promise<unknown>;
  /** Whether every listener serves. */
  isReady: () => boolean;
}

const LARGEST_BEFORE_LOGIN = 64 * 1024;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

const isLoopback = ({ address }: AddressInfo) => LOOPBACK.check(address, isIPv6(address) ? "ipv6" : "ipv4");

const mayBeLarge = ({ headers }: FastifyRequest) =>
  headers["transfer-encoding"] !== undefined || Number(headers["content-length"]) > LARGEST_BEFORE_LOGIN;

export async function startControlServer(options: ControlOptions) {
  const { settings, routes, operatorToken, checkLogin, isReady } = options;
  const [{ registry }, { limits = LIMITS }] = [options.metrics, settings];
  const app = fastify({ https: settings.tls ?? null, forceCloseConnections: true, requestTimeout: limits.loginMs });
  app.server.headersTimeout = limits.loginMs;
  const connectionLimit = new ConnectionLimit(limits.connections);
  app
    .decorate("connectionLimit", connectionLimit)
    .server.on("connection", (socket: Socket) => connectionLimit.arrive(socket));
  app.addHook("onRequest", async (request) => {
    if (mayBeLarge(request)) await checkLogin?.(request);
  });
  app.get("/healthz", () => ({ status: "ok" }));
  app.get("/readyz", (_request, reply) => {
    const ready = isReady();
    return reply.code(ready ? 200 : 503).send({ ready });
  });
  app.get("/metrics", async ({ headers }, reply) => {
    if (isLoopback(app.server.address() as AddressInfo) || bearsToken(headers.authorization, operatorToken))
      return reply.type(registry.contentType).send(await registry.metrics());
    const error = "Send the operator's token as a Bearer token: BELAY_OPERATOR_TOKEN, or operator.token in the home.";
    return reply.code(401).header("www-authenticate", "Bearer").send({ error });
  });
  for (const plugin of [routes ?? []].flat()) await app.register(plugin);

  await app.listen({ host: settings.host, port: settings.httpPort });
  return { port: (app.server.address() as AddressInfo).port, close: (): Promise<void> => app.close() };
}

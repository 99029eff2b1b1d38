import { mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import type { Cleanup } from "../cleanup.ts";
import { type Endpoints, reachableHost } from "../run-environment.ts";
import { Destinations, type HostRule, isLoopback } from "../../sandbox/destinations.ts";
import type { Bridge } from "../../sandbox/inside.ts";
import { dial, startProxy } from "../../sandbox/proxy.ts";
import { BOTH_WAYS, relay } from "../../sandbox/relay.ts";

export const SOCKETS_INSIDE = "/run/belay";

const LOOPBACK = "127.0.0.1";
const USUAL_PROXY_PORT = 3128;
const MOST_REFUSALS = 20;

/** The sandbox has only a loopback of its own. Each port on it leads to a Unix socket that Belay serves. */
export async function openNetwork(cleanup: Cleanup, hosts: HostRule[], settings: Settings, endpoints: Endpoints) {
  const folder = mkdtempSync(join(tmpdir(), "belay-sandbox-"));
  cleanup.defer(() => rmSync(folder, { recursive: true, force: true }));
  const bridges: Bridge[] = [];
  const isTaken = (port: number) => bridges.some((one) => one.port === port);
  function socketFor(host: string, port: number): string {
    bridges.push({ host, port, path: join(SOCKETS_INSIDE, String(port)) });
    const path = join(folder, String(port));
    if (Buffer.byteLength(path) > 107) throw new UsageError(`${tmpdir()} is too long a path for a socket. Set TMPDIR.`);
    return path;
  }

  const gateway = reachableHost(endpoints.host);
  const host = isLoopback(gateway) ? gateway : LOOPBACK;
  for (const port of [endpoints.sqlPort, endpoints.s3Port, endpoints.httpPort]) {
    if (port)
      cleanup.closing(
        await relay({ path: socketFor(host, port) }, () => connect({ ...BOTH_WAYS, host: gateway, port })),
      );
  }

  const destinations = new Destinations(hosts, settings);
  // Clients pass a proxy by for the loopback, so an allowed port there is opened in the sandbox too.
  for (const rule of hosts.filter((one) => isLoopback(one.host))) {
    for (const port of rule.ports === "any" ? [] : rule.ports.filter((one) => one >= 1024 && !isTaken(one))) {
      const path = socketFor(rule.host === "localhost" ? LOOPBACK : rule.host, port);
      cleanup.closing(await relay({ path }, () => dial(destinations, { host: rule.host, port })));
    }
  }

  let proxyPort = USUAL_PROXY_PORT;
  while (isTaken(proxyPort)) proxyPort++;
  const refusals = new Set<string>();
  const onRefusal = (reason: string) => refusals.size < MOST_REFUSALS && refusals.add(reason);
  cleanup.closing(await startProxy(socketFor(LOOPBACK, proxyPort), destinations, onRefusal));

  const proxy = `http://${LOOPBACK}:${proxyPort}`;
  const direct = [...new Set(["localhost", LOOPBACK, "::1", host])].join(",");
  const variables = Object.entries({ HTTP_PROXY: proxy, HTTPS_PROXY: proxy, ALL_PROXY: proxy, NO_PROXY: direct });
  const env = Object.fromEntries(
    variables.flatMap(([name, value]) => [name, name.toLowerCase()].map((as) => [as, value])),
  );
  return { folder, bridges, refusals, endpoints: { ...endpoints, host }, env: { ...env, NODE_USE_ENV_PROXY: "1" } };
}

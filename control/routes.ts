import { operatorToken } from "../base/operator-token.ts";
import { type Environment, Variables } from "../base/variables.ts";
import type { GatewayOptions, HttpParts } from "../gateway/server.ts";
import { agentToolRoutes } from "./agent-tools.ts";
import { capabilityRoutes } from "./capabilities.ts";
import { operatorOf } from "./console/access.ts";
import { consoleRoutes } from "./console/routes.ts";
import { hookRoutes } from "./hooks.ts";
import { manifestRoutes } from "./manifests.ts";
import { addLedgerMetrics } from "./metrics-ledger.ts";
import { createMetrics } from "./metrics.ts";
import { runOf } from "./run-api.ts";
import { startControlServer } from "./server.ts";
import { toolRoutes } from "./tools.ts";

/** The HTTP port with all its routes, for `startGateway`. `command` stands before a command's own words: "belay ". */
export function httpPort(variables: Environment, command: string): GatewayOptions["http"] {
  const given = new Variables(variables);
  let connections: HttpParts["connections"] = () => ({});
  const metrics = createMetrics(() => connections());

  async function listen(parts: HttpParts) {
    const { ledger, policy, catalog, log, serving, phase } = parts;
    const isReady = () => phase() === "serving";
    const token = operatorToken(given, parts.settings.home);
    connections = parts.connections;
    await addLedgerMetrics(metrics.registry, ledger);
    const routes = [
      capabilityRoutes(ledger, parts.broker),
      hookRoutes(ledger, parts.hooks),
      toolRoutes(ledger, parts.tools),
      manifestRoutes(ledger, () => serving().manifests),
      consoleRoutes({ ...parts, operatorToken: token, command }, [
        parts.settings.host,
        ...(given.setting("CONSOLE_HOSTS")?.value.split(/[\s,]+/) ?? []),
      ]),
      agentToolRoutes(ledger, () => {
        const { settings, resources, manifests } = serving();
        const opened = {
          database: parts.protectedDatabase,
          resources: async () => resources,
          stores: async () => resources.stores,
          manifests: async () => manifests,
        };
        return { settings, ledger, policy, catalog, log, ...opened };
      }),
    ];
    const checkLogin = async (request: Parameters<typeof runOf>[1]) =>
      operatorOf(request.headers.authorization, token) ?? runOf(ledger, request);
    return startControlServer({ settings: parts.settings, metrics, routes, operatorToken: token, checkLogin, isReady });
  }
  return { variables, observers: metrics, listen };
}

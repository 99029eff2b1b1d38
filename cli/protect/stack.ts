import { secretNames } from "../../authority/capabilities/catalog.ts";
import { describeBackend, parseBackendUrl } from "../../base/backend.ts";
import { Failure } from "../../base/errors.ts";
import { otherGateway } from "../../base/home.ts";
import type { Logger } from "../../base/log.ts";
import { operatorToken } from "../../base/operator-token.ts";
import type { Settings } from "../../base/settings.ts";
import { type Environment, Variables } from "../../base/variables.ts";
import { httpPort } from "../../control/routes.ts";
import { startGateway } from "../../gateway/server.ts";
import type { Cleanup } from "../cleanup.ts";
import { openSampleStore } from "../local/sample-store.ts";
import { openSample } from "../local/sample.ts";
import { commandLine } from "../output.ts";
import { furtherEndpoints } from "../run-environment.ts";
import { answers, leaveRecord } from "./home-record.ts";

interface StackOptions {
  settings: Settings;
  sample: boolean;
  /** The MinIO program to run a sample store with. */
  sampleStore?: string;
  /** They hold the capabilities' secrets, so they are kept out of the settings, which are written to the home. */
  variables: Environment;
  log: Logger;
  /** A guest leaves the home's record to a gateway that is already running. */
  guest: boolean;
}

export type Stack = Awaited<ReturnType<typeof startStack>>;

async function startTraces(cleanup: Cleanup, variables: Variables, log: Logger): Promise<void> {
  const own = Object.entries(variables.all()).filter(([name]) => name.startsWith("OTEL_"));
  const { OTEL_SDK_DISABLED, OTEL_TRACES_EXPORTER, ...others } = Object.fromEntries(own);
  const hasEndpoint = others.OTEL_EXPORTER_OTLP_ENDPOINT || others.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  if (!hasEndpoint || OTEL_SDK_DISABLED?.toLowerCase() === "true" || OTEL_TRACES_EXPORTER === "none") return;
  // They may come from a settings file, and the SDK looks only here.
  Object.assign(process.env, others);
  cleanup.closing(await (await import("../../control/traces.ts")).exportTraces(log));
}

/** A gateway as `belay protect` runs it: with its samples, its HTTP port and its record in the home. */
export async function startStack(cleanup: Cleanup, options: StackOptions) {
  const { sample, sampleStore, variables, log, guest } = options;
  const [{ home, host }, given] = [options.settings, new Variables(variables)];
  const other = otherGateway(home);
  if (other && !guest && (await answers(other)))
    throw new Failure(
      `A gateway is already running from ${home}, as process ${other.pid}. Stop it, or set another BELAY_HOME.`,
    );
  const samples = {
    ...(sample && { postgres: async () => cleanup.closing(await openSample(home, "own")).urls }),
    ...(sampleStore && {
      s3: async () => ({ s3: cleanup.closing(await openSampleStore(home, sampleStore, "own")).s3 }),
    }),
  };
  await startTraces(cleanup, given, log);
  const gateway = await startGateway(cleanup, {
    settings: options.settings,
    log,
    samples,
    http: httpPort(variables, commandLine("", given.path("HOME"))),
  });
  const { settings, ledger, resources, manifests, database, catalog, http, stopServing } = gateway;
  if (!http) throw new Error("the gateway has no HTTP port");

  const ports = { ...gateway.ports, httpPort: http.port };
  const listening = { pid: process.pid, host, ...ports };
  // A sandbox with no backend must not make the home forget its own.
  if ((settings.backendUrl || settings.s3) && !(other && guest)) leaveRecord(cleanup, options, listening);
  return {
    settings,
    sample,
    sampleStore: sampleStore !== undefined,
    ledger,
    resources,
    hooks: http.hooks,
    manifests,
    listening,
    fence: await ledger.fence.current(),
    stopServing,
    backend: settings.backendUrl && describeBackend(parseBackendUrl(settings.backendUrl, "BELAY_BACKEND_URL")),
    secrets: { names: secretNames(catalog), values: [...http.broker.secrets, operatorToken(given, home)] },
    endpoints: {
      host,
      ...ports,
      region: settings.s3?.region,
      tls: !!settings.tls,
      database: database?.databaseName,
      further: furtherEndpoints(settings),
    },
  };
}

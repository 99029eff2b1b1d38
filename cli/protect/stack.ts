import { loadCatalog, secretNames } from "../../authority/capabilities/catalog.ts";
import { describeBackend, parseBackendUrl } from "../../base/backend.ts";
import { Failure, UsageError } from "../../base/errors.ts";
import { otherGateway, readGatewayRecord } from "../../base/home.ts";
import type { Logger } from "../../base/log.ts";
import { operatorToken } from "../../base/operator-token.ts";
import { repeat } from "../../base/repeat.ts";
import type { Settings } from "../../base/settings.ts";
import { type Environment, Variables } from "../../base/variables.ts";
import { Journal } from "../../capture/journal/journal.ts";
import { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { agentToolRoutes } from "../../control/agent-tools.ts";
import { capabilityRoutes } from "../../control/capabilities.ts";
import { consoleRoutes } from "../../control/console/routes.ts";
import { hookRoutes } from "../../control/hooks.ts";
import { manifestRoutes } from "../../control/manifests.ts";
import { addLedgerMetrics } from "../../control/metrics-ledger.ts";
import { createMetrics } from "../../control/metrics.ts";
import { runOf } from "../../control/run-api.ts";
import { startControlServer } from "../../control/server.ts";
import { toolRoutes } from "../../control/tools.ts";
import { Broker } from "../../gateway/capabilities/broker.ts";
import { ToolGate } from "../../gateway/mcp-proxy/gate.ts";
import { Manifests } from "../../gateway/manifests/manifests.ts";
import { HookGate } from "../../gateway/shell/gate.ts";
import { missingTables } from "../../policy/missing-tables.ts";
import { readRules } from "../../policy/policy.ts";
import { PolicySource } from "../../policy/source.ts";
import { homeKeepers } from "../../recovery/backup/backup.ts";
import { startWatch } from "../../recovery/fence/watch.ts";
import { Controller } from "../../recovery/machines/controller.ts";
import { Registry } from "../../recovery/machines/registry.ts";
import { Resources } from "../../recovery/resources.ts";
import { scheduleExpiry } from "../../recovery/retention.ts";
import { startUpkeep } from "../../recovery/upkeep.ts";
import { Cleanup } from "../cleanup.ts";
import { openVaultKeeper } from "../keepers.ts";
import { openSampleStore } from "../local/sample-store.ts";
import { openSample } from "../local/sample.ts";
import { commandLine } from "../output.ts";
import { driversFor } from "../resources.ts";
import { explainListenError, startEntries } from "./entries.ts";
import { answers, leaveRecord } from "./home-record.ts";
import { openGatewayLedger } from "./ledger.ts";

const RECONCILE_MS = 5000;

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

/** Starts every part of a gateway. What can be refused cheaply comes before anything touches the database. */
export async function startStack(cleanup: Cleanup, options: StackOptions) {
  const { sample, sampleStore, variables, log, guest } = options;
  const { home, host } = options.settings;
  const policy = cleanup.closing(new PolicySource(options.settings, log));
  const catalog = loadCatalog(options.settings.capabilitiesFile);
  const registry = new Registry(options.settings.machinesFile);
  registry.load();
  const other = otherGateway(home);
  if (other && !guest && (await answers(other)))
    throw new Failure(
      `A gateway is already running from ${home}, as process ${other.pid}. Stop it, or set another BELAY_HOME.`,
    );
  // A sandbox with no backend must not make the home forget its own.
  const hasBackend = sample || !!sampleStore || !!options.settings.backendUrl || !!options.settings.s3;
  const keepsRecord = hasBackend && !(other && guest);
  const ledger = await openGatewayLedger(cleanup, options.settings, sample || !!sampleStore);

  const given = new Variables(variables);
  const token = operatorToken(given, home);
  let ready = false;
  function assertReady() {
    if (!ready) throw new Failure("The gateway is starting or stopping. Try again.");
  }
  let connections = (): Record<string, number> => ({ sql: 0 });
  const metrics = createMetrics(() => connections());
  await addLedgerMetrics(metrics.registry, ledger);
  const { onAction, onAlert, onStates, onIdle, onPrepared } = metrics;
  const broker = new Broker({ settings: options.settings, ledger, policy, catalog, variables, log, onAction });
  const hooks = new HookGate({ settings: options.settings, ledger, policy, catalog, log, onAction });
  const routes = [capabilityRoutes(ledger, cleanup.closing(broker)), hookRoutes(ledger, cleanup.closing(hooks))];
  const tools = new ToolGate({ settings: options.settings, ledger, policy, log, onAction }, variables);
  routes.push(
    toolRoutes(ledger, cleanup.closing(tools)),
    manifestRoutes(ledger, () => {
      assertReady();
      return manifests;
    }),
    consoleRoutes({
      operatorToken: token,
      hosts: [host, ...(given.setting("CONSOLE_HOSTS")?.value.split(/[\s,]+/) ?? [])],
      parts() {
        assertReady();
        const command = commandLine("", given.path("HOME"));
        return { settings, ledger, catalog, resources, database, command };
      },
    }),
    agentToolRoutes(ledger, () => {
      assertReady();
      const opened = {
        database: protectedDatabase,
        resources: async () => resources,
        manifests: async () => manifests,
        keepers: async () => keepers,
      };
      return { settings, ledger, policy, catalog, log, ...opened };
    }),
  );
  const control = await startControlServer({
    settings: options.settings,
    metrics,
    routes,
    operatorToken: token,
    checkLogin: (request) => runOf(ledger, request),
    isReady: () => ready,
  }).catch(explainListenError(host, options.settings.httpPort, "BELAY_HTTP_PORT"));
  cleanup.closing(control);

  const settings = { ...options.settings, ...(sample && cleanup.closing(await openSample(home, "own")).urls) };
  if (sampleStore) settings.s3 = cleanup.closing(await openSampleStore(home, sampleStore, "own")).s3;
  const { backendUrl } = settings;
  const database = backendUrl
    ? cleanup.closing(await ProtectedDatabase.open({ ...settings, backendUrl }, log))
    : undefined;
  await database?.install();
  if (database && settings.policyFile)
    for (const warning of missingTables(readRules(settings.policyFile), await database.tableNames())) log.warn(warning);
  // Before this gateway's own record replaces the last one's.
  const lastRetentionMs = readGatewayRecord(home)?.settings.retentionMs;
  await scheduleExpiry(database ? [database, ledger] : [ledger], settings.retentionMs, lastRetentionMs);
  const keepers = [
    ...(database ? [database.keeper(sample)] : []),
    ...(settings.s3 ? [await openVaultKeeper(cleanup, settings, { isSample: !!sampleStore, creates: true })] : []),
    ...homeKeepers(home),
  ];
  cleanup.closing(await startWatch(ledger, keepers, log, settings.notifyUrl));
  const journal = new Journal(
    ledger,
    driversFor(cleanup, settings.home, async () => settings),
  );
  const resources = new Resources(database ? [database, journal] : [journal]);

  async function protectedDatabase() {
    if (database) return database;
    throw new UsageError("This gateway protects no database.");
  }
  const manifests: Manifests = cleanup.closing(
    new Manifests({
      settings,
      ledger,
      policy,
      log,
      onAction,
      resource: database,
      resources: async () => resources,
      reachable: async () => settings,
      database: protectedDatabase,
    }),
  );
  const reconciling = repeat("settle interrupted commits", RECONCILE_MS, log, () => manifests.reconcile());
  cleanup.defer(() => reconciling.stop());
  const controller = new Controller(registry, {
    ledger,
    resources: async () => resources,
    commitOutcome: database?.commitOutcome.bind(database),
    notifyUrl: settings.notifyUrl,
    log,
  });
  cleanup.closing(controller.start(["mcp", ...(database ? ["sql"] : []), ...(settings.s3 ? ["s3"] : [])]));
  const upkeep = startUpkeep({ ledger, database, journal, settings, log, onAlert, onStates });
  cleanup.defer(() => upkeep.stop());
  const listeners = new Cleanup();
  const stopServing = () => {
    ready = false;
    return listeners[Symbol.asyncDispose]();
  };
  cleanup.defer(stopServing);
  const entries = await startEntries(listeners, database, {
    settings,
    ledger,
    policy,
    log,
    onAction,
    onIdle,
    onPrepared,
  });
  connections = entries.connections;
  const ports = { ...entries.ports, httpPort: control.port };

  const listening = { pid: process.pid, host, ...ports };
  if (keepsRecord) leaveRecord(cleanup, options, listening);
  ready = true;
  return {
    settings,
    sample,
    sampleStore: sampleStore !== undefined,
    ledger,
    resources,
    hooks,
    manifests,
    listening,
    fence: await ledger.fence.current(),
    stopServing,
    backend: backendUrl && describeBackend(parseBackendUrl(backendUrl, "BELAY_BACKEND_URL")),
    secrets: { names: secretNames(catalog), values: [...broker.secrets, token] },
    endpoints: {
      host,
      ...ports,
      region: settings.s3?.region,
      tls: !!settings.tls,
      database: database?.databaseName,
    },
  };
}

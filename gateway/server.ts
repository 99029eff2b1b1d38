import { type Catalog, loadCatalog } from "../authority/capabilities/catalog.ts";
import { Failure, UsageError } from "../base/errors.ts";
import { readGatewayRecord } from "../base/home.ts";
import type { Logger } from "../base/log.ts";
import { repeat } from "../base/repeat.ts";
import type { Settings } from "../base/settings.ts";
import type { Environment } from "../base/variables.ts";
import { ProtectedDatabase } from "../capture/postgres/database.ts";
import { postgres } from "../capture/postgres/resource.ts";
import { openResources, Resources } from "../capture/registry.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { missingTables } from "../policy/missing-tables.ts";
import { PolicySource } from "../policy/source.ts";
import { startWatch, type Watch } from "../recovery/fence/watch.ts";
import { Controller } from "../recovery/machines/controller.ts";
import { Registry } from "../recovery/machines/registry.ts";
import { scheduleExpiry } from "../recovery/retention.ts";
import { startUpkeep, type UpkeepOptions } from "../recovery/upkeep.ts";
import { Broker } from "./capabilities/broker.ts";
import { explainListenError, startEntries } from "./entries.ts";
import { Manifests } from "./manifests/manifests.ts";
import { ToolGate } from "./mcp-proxy/gate.ts";
import { openGatewayLedger } from "./open-ledger.ts";
import { prepareDatabases } from "./prepare-databases.ts";
import { HookGate } from "./shell/gate.ts";
import type { Shutdown } from "./shutdown.ts";
import { triggerPolicyOf } from "./sql/classify/trigger-policy.ts";
import type { SqlGatewayOptions } from "./sql/server.ts";

const RECONCILE_MS = 5000;

/** What a gateway reports as it works. */
export type Observers = Pick<SqlGatewayOptions, "onAction" | "onAnswer" | "onIdle" | "onPrepared"> &
  Pick<UpkeepOptions, "onAlert" | "onStates">;

/** The parts that need the resources, and so exist only once the gateway has reached those. */
export interface Serving {
  /** With the samples' addresses filled in. */
  settings: Settings;
  /** The main one first. */
  databases: ProtectedDatabase[];
  resources: Resources;
  manifests: Manifests;
}

/** What the HTTP port serves. */
export interface HttpParts {
  settings: Settings;
  ledger: Ledger;
  policy: PolicySource;
  catalog: Catalog;
  log: Logger;
  broker: Broker;
  hooks: HookGate;
  tools: ToolGate;
  phase: () => "starting" | "serving" | "stopping";
  /** Throws while the gateway starts or stops. */
  serving: () => Serving;
  protectedDatabase: () => Promise<ProtectedDatabase>;
  connections: () => Record<string, number>;
}

export interface GatewayOptions {
  settings: Settings;
  log: Logger;
  /** The resources that Belay runs itself, by id. Each starts its server, and gives the settings that lead to it. */
  samples?: Record<string, () => Promise<Partial<Settings>>>;
  /** control/ lies above this layer, so it is handed in. Without it, only SQL and S3 are served. */
  http?: {
    /** They hold the capabilities' secrets, so they are kept out of the settings, which are written to the home. */
    variables: Environment;
    observers: Observers;
    listen: (parts: HttpParts) => Promise<{ port: number; close(): Promise<void> }>;
  };
  /** False leaves out the fence's watch, the monitor, retention and recovery machines, for a caller that drives those. */
  background?: boolean;
}

const UNOBSERVED: Observers = { onAction() {}, onAlert() {}, onStates() {} };

/** Assembles a gateway. What can be refused cheaply comes before anything touches the database. */
export async function startGateway(shutdown: Shutdown, options: GatewayOptions) {
  const { settings: given, log, samples = {}, http, background = true } = options;
  const { onAction, onAnswer, onIdle, onPrepared, onAlert, onStates } = http?.observers ?? UNOBSERVED;
  const policy = shutdown.closing(new PolicySource(given, log));
  const catalog = loadCatalog(given.capabilitiesFile);
  const machines = new Registry(given.machinesFile);
  if (background) machines.load();
  const ledger = await openGatewayLedger(shutdown, given, Object.keys(samples).length > 0);
  const common = { ledger, policy, log, onAction };

  let ready: Serving | undefined;
  let phase: ReturnType<HttpParts["phase"]> = "starting";
  let connections = (): Record<string, number> => ({ sql: 0 });
  function serving(): Serving {
    if (ready) return ready;
    throw Object.assign(new Failure(`The gateway is ${phase}. Try again.`), { statusCode: 503 });
  }
  async function protectedDatabase(): Promise<ProtectedDatabase> {
    if (database) return database;
    throw new UsageError("This gateway protects no database.");
  }

  // First, so that health checks and hooks are answered while a database resumes.
  async function serveHttp({ variables, listen }: NonNullable<GatewayOptions["http"]>) {
    const parts = { ...common, settings: given, catalog };
    const broker = shutdown.closing(new Broker({ ...parts, variables }));
    const hooks = shutdown.closing(new HookGate(parts));
    const tools = shutdown.closing(new ToolGate(parts, variables));
    const state = { phase: () => phase, serving, protectedDatabase, connections: () => connections() };
    const server = await listen({ ...parts, broker, hooks, tools, ...state }).catch(
      explainListenError(given.host, given.httpPort, "BELAY_HTTP_PORT"),
    );
    return { port: shutdown.closing(server).port, broker, hooks };
  }
  const overHttp = http && (await serveHttp(http));

  const settings = { ...given };
  for (const start of Object.values(samples)) Object.assign(settings, await start());
  const triggerPolicy = triggerPolicyOf(() => policy.current.tables);
  const databases = ProtectedDatabase.all({ ...settings, isSample: postgres.id in samples, triggerPolicy }, log);
  for (const one of databases) shutdown.closing(one);
  const [database] = databases;
  const lastRetentionMs = background ? readGatewayRecord(settings.home)?.settings.retentionMs : undefined;
  const preparing = { shutdown, settings, ledger, log, ...(background && { background: { lastRetentionMs } }) };
  const { prepare, prepared } = await prepareDatabases(preparing, databases);
  const down = databases.filter((one) => !prepared.includes(one));
  if (database && down.length === 0 && settings.policyFile) {
    const tables = await Promise.all(databases.map((one) => one.tableNames()));
    for (const warning of missingTables(policy.current, tables.flat())) log.warn(warning);
  }

  const running = Object.fromEntries(Object.keys(samples).map((id) => [id, async () => settings]));
  const resources = shutdown.closing(
    openResources({ ledger, settings, databases, samples: running, warn: (text) => log.debug(text) }),
  );
  for (const resource of resources.all) await resource.prepare?.();
  let watch: Watch | undefined;
  if (background) {
    await scheduleExpiry([...resources.all.slice(databases.length), ledger], settings.retentionMs, lastRetentionMs);
    // Before all that writes, so that it is the last to stop, and its last marks cover everything.
    watch = shutdown.closing(await startWatch({ ledger, log, settings }, resources.stores, down));
  }
  const reach = { resources: async () => resources, reachable: async () => settings, database: protectedDatabase };
  const manifests = shutdown.closing(new Manifests({ ...common, settings, resource: database, ...reach }));

  if (background) {
    const reconciling = repeat("settle interrupted commits", RECONCILE_MS, log, () => manifests.reconcile());
    shutdown.defer(() => reconciling.stop());
    const controller = new Controller(machines, { ledger, log, settings, ...reach });
    const entries = resources.all.flatMap(({ type, isConfigured }) => (isConfigured && type.entry) || []);
    shutdown.closing(controller.start(entries));
    const upkeep = startUpkeep({ ledger, resources, settings, log, onAlert, onStates });
    shutdown.defer(() => upkeep.stop());
  }

  const resource = new Resources(ledger, databases, databases);
  const entries = await startEntries(shutdown, {
    ...common,
    settings,
    databases,
    prepare,
    resource,
    onAnswer,
    onIdle,
    onPrepared,
    watch,
  });
  function stopServing(): Promise<void> {
    [ready, phase] = [undefined, "stopping"];
    return entries.close();
  }
  shutdown.defer(stopServing);
  connections = entries.connections;
  [ready, phase] = [{ settings, databases, resources, manifests }, "serving"];
  return { ...ready, database, ledger, catalog, sql: entries.sql, ports: entries.ports, http: overHttp, stopServing };
}

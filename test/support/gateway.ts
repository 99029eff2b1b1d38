import { rm } from "node:fs/promises";
import pg from "pg";
import type { PoolSettings } from "../../bench/pgbouncer.ts";
import { createLogger } from "../../base/log.ts";
import { loadSettings } from "../../base/settings.ts";
import type { UndoRequest } from "../../capture/undo-plan.ts";
import { Cleanup } from "../../cli/cleanup.ts";
import { runEnvironment } from "../../cli/run-environment.ts";
import { startGateway as assemble } from "../../gateway/server.ts";
import { applyUndo, planUndo } from "../../recovery/undo.ts";
import { createDatabase, createHostedDatabase, createRole, type TestDatabase } from "./database.ts";
import { memoryFolder } from "./memory-folder.ts";
import { startPgBouncer } from "./pgbouncer.ts";
import { affectsInstallation } from "./template.ts";

type UndoChoices = Partial<Omit<UndoRequest, "runs" | "action"> & { id: string }>;

/** Every user row as text, by table, in an order that does not depend on where the rows lie. */
export async function stateOf(database: TestDatabase) {
  const tables = await database.query(`
    select oid::regclass::text as name from pg_class
    where relkind = 'r' and relpersistence <> 't' and oid >= 16384 and relnamespace::regnamespace::text <> 'belay'`);
  const state: Record<string, string[]> = {};
  for (const name of tables.map((table) => String(table.name)).toSorted()) {
    const rows = await database.query(`select textin(record_out(whole_row.*)) as text from only ${name} whole_row`);
    state[name] = rows.map(({ text }) => String(text)).toSorted();
  }
  return state;
}

type Roles = "owner" | "separate" | "superuser";

/** The database, and the roles that a gateway logs in as. `setupSql` runs as the tables' owner. */
async function prepareDatabase(setupSql: string, roles: Roles, cluster?: string) {
  if (roles === "superuser") {
    const direct = await createDatabase(setupSql, cluster);
    const superuser = { name: "postgres", url: direct.url };
    return { direct, owner: superuser, backend: superuser };
  }
  const direct = await createHostedDatabase(setupSql, cluster, {
    isInstalled: !cluster && !affectsInstallation(setupSql),
  });
  if (roles === "owner") return { direct, owner: direct.owner, backend: direct.owner };
  const backend = await createRole(direct, "app");
  await direct.query(`
    grant all on all tables in schema public to ${backend.name};
    grant usage, select on all sequences in schema public to ${backend.name}`);
  return { direct, owner: direct.owner, backend };
}

/**
 * A gateway in this process, in front of a database of its own, with one run connected. `env` holds `BELAY_*` settings.
 * `roles`: `owner` is a plain table owner behind a proxy, as on a managed host; `separate` adds a lesser role for the
 * agents; a `superuser` connects directly. `pool` puts a PgBouncer before the backend role. `cluster` is the
 * superuser's URL for a cluster other than the shared one.
 */
export async function startGateway(
  setupSql = "",
  env: Record<string, string> = {},
  { roles = "owner", pool, cluster }: { roles?: Roles; pool?: PoolSettings; cluster?: string } = {},
) {
  const cleanup = new Cleanup();
  // Not a scratch folder of the test's, so that a file's tests can share one gateway.
  const home = memoryFolder();
  cleanup.defer(() => rm(home, { recursive: true, force: true }));
  const { direct, owner, backend } = await prepareDatabase(setupSql, roles, cluster);
  cleanup.defer(() => direct[Symbol.asyncDispose]());
  if (pool) {
    const pooler = await startPgBouncer(backend.url, pool);
    cleanup.defer(() => pooler[Symbol.asyncDispose]());
    backend.url = pooler.url;
  }
  const urls = { BELAY_BACKEND_URL: backend.url, BELAY_ADMIN_URL: owner.url };
  const settings = loadSettings({
    env: { BELAY_HOME: home, BELAY_SQL_PORT: "0", BELAY_SHUTDOWN_GRACE: "0", ...urls, ...env },
  });

  const log = createLogger(process.env.GATEWAY_LOG ? "info" : "silent");
  // Without background work, so that a test decides when records are copied and images expire.
  const started = await assemble(cleanup, { settings, log, background: false });
  const { ledger, resources, manifests } = started;
  const [database, gateway] = [started.database!, started.sql!];

  async function connect(url: string, config: pg.ClientConfig = {}) {
    // An undo or a stopped run ends the connection, which is no reason to fail a test.
    const client = new pg.Client({ connectionString: url, ...config }).on("error", () => {});
    await client.connect();
    cleanup.defer(() => client.end());
    return client;
  }

  async function newRun(options: { name?: string; parent?: string } = {}) {
    const { run, password } = await ledger.startRun(options);
    const endpoints = { host: settings.host, sqlPort: gateway.port, tls: false, database: direct.name };
    const url = runEnvironment(run, password, endpoints).DATABASE_URL;
    const request = (choices: UndoChoices) =>
      ({ id: run.id, direction: "undo", onConflict: "abort", ...choices }) as const;
    const agent = await connect(url);
    const warnings: string[] = [];
    agent.on("notice", ({ message = "" }) => warnings.push(message));
    return {
      /** The run's id. */
      run: run.id,
      url,
      /** Connected through the gateway. Undoing the whole run closes it: `connect` gives another. */
      agent,
      /** The notices and warnings that `agent` has had. */
      warnings,
      connect: (config?: pg.ClientConfig) => connect(url, config),
      undo: (choices: UndoChoices = {}) => applyUndo(ledger, database, request(choices)),
      planUndo: (choices: UndoChoices = {}) => planUndo(ledger, database, request(choices)),
      /** Oldest first. */
      actions: async () => {
        await database.sync(ledger);
        return ledger.actions(run.id);
      },
    };
  }

  return {
    ...(await newRun()),
    /** A superuser connection that does not pass through the gateway. */
    direct,
    /** The same, as the tables' owner: a migration, or a person at work. */
    asOwner: (sql: string) => direct.query(`set role ${owner.name}; ${sql}; reset role`),
    /** As many hosts allow their main login. Without it, writes to tables with triggers may not be provable. */
    allowSilencing: () => direct.query(`grant silencer to ${owner.name}`),
    owner,
    backend,
    settings,
    ledger,
    database,
    resources,
    manifests,
    ports: started.ports,
    gateway,
    newRun,
    state: () => stateOf(direct),
    [Symbol.asyncDispose]: () => cleanup[Symbol.asyncDispose](),
  };
}

export type TestGateway = Awaited<ReturnType<typeof startGateway>>;

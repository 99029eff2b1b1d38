import { rmSync } from "node:fs";
import pg from "pg";
import type { TestProject } from "vitest/node";
import { Cluster } from "../../cli/local/cluster.ts";
import { LocalStore, type StoreAccess } from "../../cli/local/store.ts";
import { minioForTests } from "./install-minio.ts";
import { memoryFolder } from "./memory-folder.ts";
import { startProxy } from "./proxy.ts";
import { quickVerifier } from "./scram.ts";
import { createTemplate, TEMPLATE } from "./template.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** The superuser's URL for the database `postgres`. */
    clusterUrl: string;
    /** Leads to that cluster as a host's proxy would. */
    proxyPort: number;
    /** The folder of psql, pg_dump and pgbench. */
    postgresPrograms: string;
    minio: StoreAccess;
    minioProgram: string;
  }
}

const PASSWORD = "upstream-secret";
/** This cluster never has to recover from a crash. */
const THROWAWAY = { fsync: "off", full_page_writes: "off", wal_init_zero: "off" };

/** One throwaway cluster and one store serve every test, each in a database and buckets of its own. */
export default async function startServers(project: TestProject) {
  const minioProgram = minioForTests();
  const folder = memoryFolder();
  const cluster = new Cluster(folder);
  const storeFolder = memoryFolder();
  const store = new LocalStore(storeFolder, minioProgram);
  const remove = () => {
    store.kill();
    cluster.stop("immediate");
    for (const each of [folder, storeFolder]) rmSync(each, { recursive: true, force: true, maxRetries: 3 });
  };
  // An interrupted run skips the teardown, but not this.
  process.once("exit", remove);

  cluster.create(PASSWORD);
  await cluster.start({
    ...THROWAWAY,
    shared_preload_libraries: "plpgsql",
    max_prepared_transactions: 4,
    max_connections: 300,
  });
  // Granted once, since two grants on one parameter at the same time would clash.
  const client = new pg.Client(cluster.url("postgres"));
  await client.connect();
  await client.query("create role silencer; grant set on parameter session_replication_role to silencer");
  await client.query(`alter role postgres password '${quickVerifier(PASSWORD)}'`);
  await createTemplate(client, cluster.url(TEMPLATE));
  await client.end();
  project.provide("minio", await store.start());
  project.provide("minioProgram", minioProgram);
  project.provide("clusterUrl", cluster.url("postgres"));
  project.provide("proxyPort", await startProxy(Number(new URL(cluster.url("postgres")).port)));
  project.provide("postgresPrograms", cluster.programs);
  return remove;
}

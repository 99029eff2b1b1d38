import { randomBytes } from "node:crypto";
import pg from "pg";
import { inject } from "vitest";
import { quickVerifier } from "./scram.ts";
import { handOverTo, TEMPLATE } from "./template.ts";

async function onCluster(cluster: string, sql: string) {
  const client = new pg.Client(cluster);
  await client.connect();
  await client.query(sql).finally(() => client.end());
}

/** An empty database, and one superuser connection to it that does not pass through Belay. */
export async function createDatabase(setupSql = "", cluster = inject("clusterUrl"), template = "template0") {
  const name = `test_${randomBytes(6).toString("hex")}`;
  await onCluster(cluster, `create database ${name} template ${template} strategy file_copy`);
  const url = new URL(name, cluster).href;
  const client = new pg.Client(url);
  await client.connect();
  await client.query(setupSql);
  return {
    url,
    name,
    /** The rows of the last statement. */
    async query(sql: string, params?: unknown[]) {
      const results = [await client.query(sql, params)].flat();
      return results.at(-1)?.rows ?? [];
    },
    async [Symbol.asyncDispose]() {
      await client.end();
      await onCluster(cluster, `drop database ${name} with (force)`);
    },
  };
}

export type TestDatabase = Awaited<ReturnType<typeof createDatabase>>;

/** A login without privileges, whose URL leads through the proxy. Roles belong to the cluster, which is thrown away whole. */
export async function createRole(database: TestDatabase, prefix: string) {
  const name = `${prefix}_${randomBytes(4).toString("hex")}`;
  await database.query(`create role ${name} login password '${quickVerifier("role-secret")}'`);
  const url = Object.assign(new URL(database.url), { username: name, password: "role-secret" });
  // A cluster of the test's own has no proxy.
  if (url.port === new URL(inject("clusterUrl")).port) url.port = String(inject("proxyPort"));
  return { name, url: url.href };
}

/** A database as a host gives it: `owner` is no superuser, and is reached through a proxy. `setupSql` runs as that role. */
export async function createHostedDatabase(setupSql = "", cluster?: string, { isInstalled = false } = {}) {
  const database = await createDatabase("", cluster, isInstalled ? TEMPLATE : undefined);
  const owner = await createRole(database, "owner");
  if (isInstalled) await database.query(handOverTo(owner.name));
  await database.query(
    `alter database ${database.name} owner to ${owner.name}; set role ${owner.name}; ${setupSql}; reset role`,
  );
  return { ...database, owner };
}

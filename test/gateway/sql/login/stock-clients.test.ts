import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import postgres from "postgres";
import { afterAll, expect, inject, test } from "vitest";
import { createDatabase } from "../../../support/database.ts";
import { certificateFolder } from "./certificates.ts";
import { startRelay } from "./relay.ts";

const certificates = certificateFolder();
afterAll(certificates.remove);
const tls = certificates.issue("localhost");
const backendUrl = inject("clusterUrl");

async function psql(url: string, sql = "select 'in'") {
  const program = join(inject("postgresPrograms"), "psql");
  const { stdout } = await promisify(execFile)(program, ["-XAtw", "-c", sql, url], { env: { LC_ALL: "C" } });
  return stdout.trim();
}

test.each([
  "sslmode=disable",
  "sslmode=require&channel_binding=disable",
  "sslmode=require&channel_binding=require",
  "sslmode=verify-ca&sslrootcert=AUTHORITY",
])("psql logs in with %s", async (query) => {
  await using relay = await startRelay(backendUrl, { tls });
  expect(await psql(relay.url(query.replace("AUTHORITY", certificates.authority.certFile)))).toBe("in");
});

test.each([
  ["RSA with SHA-1", "require", ["-newkey", "rsa:2048", "-sha1"]],
  ["RSA with SHA-512", "require", ["-newkey", "rsa:2048", "-sha512"]],
  ["RSA-PSS with SHA-384", "require", ["-newkey", "rsa:2048", "-sha384", "-sigopt", "rsa_padding_mode:pss"]],
  ["ECDSA with SHA-384", "require", ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384", "-sha384"]],
  ["Ed25519", "prefer", ["-newkey", "ed25519"]],
])("psql logs in where the certificate is signed by %s and channel_binding=%s", async (_, binding, flags) => {
  await using relay = await startRelay(backendUrl, { tls: certificates.selfSigned("gateway", flags) });
  expect(await psql(relay.url(`sslmode=require&channel_binding=${binding}`))).toBe("in");
});

test("a gateway without a certificate declines TLS, and psql goes on without", async () => {
  await using relay = await startRelay(backendUrl);
  expect(await psql(relay.url())).toBe("in");
  await expect(psql(relay.url("sslmode=require"))).rejects.toThrow("server does not support SSL");
});

test("a wrong password and an unknown user get the same answer", async () => {
  await using relay = await startRelay(backendUrl);
  for (const login of [{ user: "run_1", password: "wrong" }, { user: "nobody" }]) {
    await expect(new pg.Client(relay.url("", login)).connect()).rejects.toMatchObject({
      code: "28P01",
      message: `belay: password authentication failed for user "${login.user}"`,
    });
  }
});

test("psql is told that replication is refused", async () => {
  await using relay = await startRelay(backendUrl);
  await expect(psql(relay.url("replication=database"))).rejects.toThrow("replication connections are refused");
});

test.each(["postgres", "direct"] as const)("node-postgres logs in with sslnegotiation=%s", async (sslnegotiation) => {
  await using relay = await startRelay(backendUrl, { tls });
  const ssl = { ca: certificates.authority.cert, servername: "localhost" };
  const client = new pg.Client({ connectionString: relay.url(), ssl, sslnegotiation, enableChannelBinding: true });
  await client.connect();
  const { rows } = await client.query("select user").finally(() => client.end());
  expect(rows).toEqual([{ user: "postgres" }]);
});

test.each([false, "require"] as const)("postgres.js with ssl=%s sets parameters and cancels a query", async (ssl) => {
  await using database = await createDatabase();
  await using relay = await startRelay(database.url, { tls });
  const sql = postgres(relay.url(), { ssl, max: 1, connection: { search_path: "elsewhere" } });
  expect([...(await sql`show search_path`)]).toEqual([{ search_path: "elsewhere" }]);

  const sleep = sql`select pg_sleep(100)`.execute();
  const sleepers = "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
  await expect.poll(() => database.query(sleepers)).toHaveLength(1);
  void sleep.cancel();
  await expect(sleep).rejects.toMatchObject({ code: "57014" });
  await sql.end();
});

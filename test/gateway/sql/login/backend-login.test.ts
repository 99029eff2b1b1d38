import { afterAll, afterEach, describe, expect, inject, test, vi } from "vitest";
import pg from "pg";
import { parseBackendUrl } from "../../../../base/backend.ts";
import { connectClient } from "../../../../base/connect.ts";
import { Failure } from "../../../../base/errors.ts";
import { scramVerifier, parseVerifier } from "../../../../base/scram.ts";
import { cancelOnBackend } from "../../../../gateway/sql/login/cancel-on-backend.ts";
import { connectBackend } from "../../../../gateway/sql/login/connect-backend.ts";
import { cstring, message } from "../../../../gateway/sql/wire/encode.ts";
import { RawClient } from "./raw-client.ts";
import { startRelay } from "./relay.ts";
import { startSecureCluster } from "./secure-cluster.ts";

const { url, certificates, admin, socketFolder, stop } = await startSecureCluster();
afterAll(stop);
afterEach(() => vi.unstubAllEnvs());

const parse = (text: string) => parseBackendUrl(text, "BELAY_BACKEND_URL");
const trusted = `sslrootcert=${certificates.authority.certFile}`;
const untrusted = `sslrootcert=${certificates.selfSigned("stranger").certFile}`;
const identity = certificates.issue("by_cert");
const withoutTls = inject("clusterUrl");
const USES_TLS = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";

async function firstRow(client: pg.Client, sql: string) {
  const { rows } = await client.query(sql).finally(() => client.end());
  return rows[0];
}

async function asBelay(backendUrl: string, sql: string) {
  return firstRow(await connectClient(parse(backendUrl), "belay test"), sql);
}

async function asAgent(backendUrl: string, sql: string, query = "") {
  await using relay = await startRelay(backendUrl);
  const client = new pg.Client(relay.url(query));
  await client.connect();
  return await firstRow(client, sql);
}

describe.each([
  ["Belay's own connection", asBelay, /^cannot connect to Postgres at \w+@[^\n]+$/],
  ["an agent's connection", asAgent, /^belay: the gateway cannot connect to Postgres: [^\n]+$/],
])("%s", (_, run, form) => {
  test.each([
    ["SCRAM without TLS", url("by_scram", "sslmode=disable"), false],
    ["SCRAM bound to TLS", url("by_scram", "channel_binding=require"), true],
    ["SCRAM under TLS, unbound", url("by_scram", "channel_binding=disable"), true],
    ["MD5", url("by_md5"), true],
    ["a cleartext password", url("by_password"), true],
    ["trust", url("by_trust", "", { password: "" }), true],
    ["a client certificate", url("by_cert", `sslcert=${identity.certFile}&sslkey=${identity.keyFile}`), true],
    ["a Unix socket, where sslmode has no say", url("by_scram", `host=${socketFolder}&sslmode=require`), false],
    ["allow, which starts without TLS", url("by_scram", "sslmode=allow"), false],
    ["allow, where the server insists on TLS", url("tls_only", "sslmode=allow"), true],
    ["prefer, where the server forbids TLS", url("plain_only"), false],
    ["prefer, where the server has no TLS", withoutTls, false],
    ["prefer, where the handshake fails", url("by_scram", untrusted), false],
    ["require, which trusts any certificate", url("by_scram", "sslmode=require"), true],
    ["verify-ca, which ignores the name", url("by_scram", `sslmode=verify-ca&${trusted}`), true],
    ["verify-full", url("by_scram", `sslmode=verify-full&${trusted}`, { host: "localhost" }), true],
  ])("logs in by %s", async (_name, backendUrl, ssl) => {
    expect(await run(backendUrl, USES_TLS)).toEqual({ ssl });
  });

  test.each([
    ["a wrong password", url("by_scram", "", { password: "wrong" }), /: password authentication failed[^;]*$/],
    ["a wrong password on the second try", url("tls_only", "sslmode=allow", { password: "wrong" }), /with TLS: passw/],
    ["a missing password", url("by_md5", "", { password: "" }), /the URL has none/],
    ["a missing database", url("by_scram", "", { database: "nope" }), /database "nope" does not exist/],
    ["a forbidden database", url("by_scram", "", { database: "template1" }), /permission denied for database/],
    ["a missing socket", url("by_scram", `host=${socketFolder}/data`), /no Postgres socket/],
    ["a server that insists on TLS", url("tls_only", "sslmode=disable"), /pg_hba.conf rejects/],
    ["a server without TLS", `${withoutTls}?sslmode=require`, /does not offer TLS/],
    ["require with another authority", url("by_scram", `sslmode=require&${untrusted}`), /TLS failed: .*certificate/],
    ["a private authority", url("by_scram", "sslrootcert=system", { host: "localhost" }), /TLS failed: .*certificate/],
    ["another host's certificate", url("by_scram", `sslmode=verify-full&${trusted}`), /TLS failed: .*127\.0\.0\.1/],
    ["required binding without TLS", url("by_scram", "sslmode=disable&channel_binding=require"), /channel_binding/],
    ["required binding with a password", url("by_password", "channel_binding=require"), /channel_binding/],
    ["required binding with trust", url("by_trust", "channel_binding=require"), /channel_binding/],
  ])("names the cause of %s", async (_name, backendUrl, cause) => {
    const error = await run(backendUrl, "select").catch((thrown: unknown) => thrown);
    expect(error).toMatchObject({ message: expect.stringMatching(form) });
    expect(error).toMatchObject({ message: expect.stringMatching(cause) });
  });
});

test.each(["plain", "ﬁ\u00a0Ⅸ\u00ad", "pässword", "bell\u0007ﬁ", "\u00ad", "😀ﬁ"])(
  "the password %j gets the verifier that Postgres gives it, and logs in",
  async (password) => {
    await admin.query("set password_encryption = 'scram-sha-256'");
    await admin.query(`drop role if exists prepared; create role prepared login password '${password}'`);
    const { rows } = await admin.query("select rolpassword from pg_authid where rolname = 'prepared'");
    expect(scramVerifier(password, parseVerifier(rows[0].rolpassword).salt)).toBe(rows[0].rolpassword);
    expect(await asAgent(url("prepared", "", { password }), "select user")).toEqual({ user: "prepared" });
  },
);

test("the client's options are applied after the URL's", async () => {
  const backendUrl = url("by_scram", "options=-c%20work_mem%3D5MB%20-c%20lock_timeout%3D9s");
  const sql = "select current_setting('work_mem') as memory, current_setting('lock_timeout') as timeout";
  expect(await asAgent(backendUrl, sql, "options=-c%20work_mem%3D7MB")).toEqual({ memory: "7MB", timeout: "9s" });
});

test.each([
  ["a bad setting", "by_scram", "options=-c%20work_mem%3Dlots", "22023", /^invalid value for parameter/],
  ["a forbidden setting", "by_scram", "options=-c%20log_statement%3Dall", "42501", /^permission denied to set/],
  ["too many connections", "no_room", "", "53300", /^too many connections/],
])("the agent gets Postgres's own error for %s", async (_, user, query, code, text) => {
  await expect(asAgent(url(user), "select", query)).rejects.toMatchObject({
    code,
    message: expect.stringMatching(text),
  });
});

test("a cancel reaches a server that is only spoken to over TLS", async () => {
  const backend = parse(url("tls_only", "sslmode=require"));
  const { socket, cancelKey } = await connectBackend(backend, new Map());
  const session = new RawClient(socket).send(message("Q", cstring("select pg_sleep(100)")));
  const sleepers = async () =>
    (await admin.query("select from pg_stat_activity where wait_event = 'PgSleep'")).rowCount;
  await expect.poll(sleepers).toBe(1);
  await cancelOnBackend(backend, cancelKey);
  expect(await session.error()).toContain("57014");
  socket.destroy();
});

test("PG* variables have no say in Belay's own connections", async () => {
  vi.stubEnv("PGPASSWORD", "upstream-secret");
  vi.stubEnv("PGOPTIONS", "-c work_mem=7MB");
  vi.stubEnv("PGSSLMODE", "require");
  vi.stubEnv("PGSSLNEGOTIATION", "direct");
  await expect(asBelay(url("by_scram", "", { password: "" }), "select")).rejects.toThrow(Failure);
  expect(await asBelay(withoutTls, "show work_mem")).toEqual({ work_mem: "4MB" });
});

test("a server that drops an idle connection fails the next query, not the process", async () => {
  const client = await connectClient(parse(url("by_scram")), "doomed");
  const ended = new Promise((resolve) => client.once("end", resolve));
  await admin.query("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'doomed'");
  await ended;
  await expect(client.query("select")).rejects.toThrow(/not queryable/);
});

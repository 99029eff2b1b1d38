import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { request } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../../base/limits.ts";
import { createLogger } from "../../../base/log.ts";
import { operatorToken, operatorTokenFile } from "../../../base/operator-token.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Variables } from "../../../base/variables.ts";
import { createMetrics } from "../../../control/metrics.ts";
import { answerFaults, runOf } from "../../../control/run-api.ts";
import { startControlServer } from "../../../control/server.ts";
import { keysOfRun } from "../../../gateway/object/run-keys.ts";
import { startObjectGateway } from "../../../gateway/object/server.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { commandLine } from "../../cli/belay.ts";
import { itemDatabase } from "../faults/scene.ts";
import { dial, readToClose } from "../sql/login/raw-client.ts";
import { rawClient } from "../object/proxy-scene.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore } from "../../support/minio.ts";

const TOKEN = "the-operators-own-token";
const KEEP = { connection: "keep-alive" };

async function oneRun() {
  const ledger = await openLedger(scratchFolder());
  onTestFinished(() => ledger.close());
  return { ledger, ...(await ledger.startRun()) };
}

async function startControl(host = "127.0.0.1", connections = LIMITS.connections) {
  const { ledger, run, password } = await oneRun();
  const checkLogin = (asked) => runOf(ledger, asked);
  const { port, close } = await startControlServer({
    settings: { host, httpPort: 0, limits: { ...LIMITS, connections } },
    metrics: createMetrics(() => ({})),
    async routes(app) {
      answerFaults(app);
      app
        .post("/work", checkLogin)
        .get("/stay", (asked, reply) => checkLogin(asked).then(() => void reply.hijack().raw.write("held")));
    },
    operatorToken: TOKEN,
    checkLogin,
    isReady: () => true,
  });
  onTestFinished(close);
  /** The status that the request's head alone draws. */
  async function statusOf(method, path, headers = {}) {
    const sent = request({ host: "127.0.0.1", port, method, path, headers, agent: false }).on("error", () => {});
    onTestFinished(() => void sent.destroy());
    sent.flushHeaders();
    return (await once(sent, "response"))[0].on("error", () => {}).statusCode;
  }
  return { port, statusOf, login: { authorization: `Basic ${btoa(`${run.id}:${password}`)}` } };
}

test("beyond loopback the metrics need the operator's token, and the probes do not", async () => {
  const { statusOf, login } = await startControl("0.0.0.0");
  for (const headers of [{}, login, { authorization: "Bearer wrong" }])
    expect(await statusOf("GET", "/metrics", headers)).toBe(401);
  expect(await statusOf("GET", "/metrics", { authorization: `Bearer ${TOKEN}` })).toBe(200);
  expect([await statusOf("GET", "/healthz"), await statusOf("GET", "/readyz")]).toEqual([200, 200]);
});

test("a large body is refused unread: without a login, and over its limit", async () => {
  const { statusOf, login } = await startControl();
  const json = { "content-type": "application/json" };
  expect(await statusOf("POST", "/work", { ...json, "content-length": 100_000 })).toBe(403);
  expect(await statusOf("POST", "/work", { ...json, "transfer-encoding": "chunked" })).toBe(403);
  expect(await statusOf("POST", "/work", { ...json, ...login, "content-length": 2 ** 21 })).toBe(413);
});

test("on the HTTP port a silent connection gives way, and a full port still answers its probes", async () => {
  const { port, statusOf, login } = await startControl("127.0.0.1", 1);
  const silent = dial(port);
  const evicted = readToClose(silent);
  await once(silent, "connect");
  expect(await statusOf("GET", "/stay", { ...login, ...KEEP })).toBe(200);
  await evicted;
  expect([await statusOf("GET", "/stay", login), await statusOf("GET", "/healthz")]).toEqual([503, 200]);
});

test("a full S3 port tells a client to slow down", async () => {
  const [{ ledger, run }, { env, bucket }] = [await oneRun(), await createStore()];
  const settings = loadSettings({ env: { ...env, BELAY_S3_PORT: "0", BELAY_MAX_CONNECTIONS: "1" } });
  const guard = (exchange) => exchange.send();
  const gateway = await startObjectGateway({ settings, ledger, guard, log: createLogger("silent") });
  onTestFinished(() => gateway.close());
  const s3 = rawClient({ endpoint: `http://127.0.0.1:${gateway.port}`, ...keysOfRun(run.id, run.verifier!) });
  const path = `/${bucket}/a`;
  const upload = s3.open("PUT", path, {
    ...(await s3.sign("PUT", path, { "content-length": "2" })),
    expect: "100-continue",
  });
  await once(upload.outgoing, "continue");
  expect(await s3.signed("GET", path)).toMatchObject({ status: 503, code: "SlowDown" });
});

test("the operator's token is made once, is private, and gives way to the variable", () => {
  const home = scratchFolder();
  const tokenWith = (env) => operatorToken(new Variables(env), home);
  expect([`${tokenWith({})}\n`, `${tokenWith({})}\n`]).toEqual(
    Array(2).fill(readFileSync(operatorTokenFile(home), "utf8")),
  );
  expect(statSync(operatorTokenFile(home)).mode & 0o777).toBe(0o600);
  expect(tokenWith({ BELAY_OPERATOR_TOKEN: TOKEN })).toBe(TOKEN);
  expect(() => tokenWith({ BELAY_OPERATOR_TOKEN: "short" })).toThrow("at least 16");
});

test("a wrapped command gets the operator's token under no name", async () => {
  const belay = commandLine({
    BELAY_BACKEND_URL: (await itemDatabase()).url,
    BELAY_OPERATOR_TOKEN: TOKEN,
    SCRAPE: `Bearer ${TOKEN}`,
  });
  const { stdout } = await belay.run("protect", "--", "env");
  expect(stdout).toContain("BELAY_RUN=");
  expect(stdout + readFileSync(`${belay.home}/gateway.json`, "utf8")).not.toContain(TOKEN);
});

test.each(["MAX_CONNECTIONS=0", "LOGIN_TIMEOUT=2d", "MAX_MESSAGE_BYTES=2GB", "SHUTDOWN_GRACE=soon"])(
  "BELAY_%s stops the start",
  (line) => {
    const [name, value] = line.split("=");
    expect(() => loadSettings({ env: { [`BELAY_${name}`]: value } })).toThrow(
      `BELAY_${name} is "${value}", but must be`,
    );
  },
);

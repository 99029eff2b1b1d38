import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import pg from "pg";
import { onTestFinished } from "vitest";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { Cleanup } from "../../../cli/cleanup.ts";
import { startStack } from "../../../cli/protect/stack.ts";
import { createDatabase } from "../../support/database.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";

/** Gives each new connection to the next port. With one port it is a cable, which can be cut. */
export async function balancer(cleanup: Cleanup, ports: number[]) {
  const sockets = new Set<Socket>();
  let [turn, isCut] = [0, false];
  const server = createServer({ noDelay: true }, (client) => {
    if (isCut) return void client.destroy();
    const upstream = connect({ port: ports[turn++ % ports.length]!, host: "127.0.0.1", noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      sockets.add(from);
      from.on("error", () => to.destroy()).pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  function cut() {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  }
  cleanup.defer(() => (server.close(), cut()));
  return { port: (server.address() as AddressInfo).port, cut, mend: () => (isCut = false) };
}

export function startIn(cleanup: Cleanup, env: Record<string, string>) {
  const variables = {
    BELAY_HOME: join(scratchFolder(), "home"),
    BELAY_SQL_PORT: "0",
    BELAY_S3_PORT: "0",
    BELAY_HTTP_PORT: "0",
    ...env,
  };
  const log = createLogger(process.env.GATEWAY_LOG ? "info" : "silent");
  return startStack(cleanup, {
    settings: loadSettings({ env: variables }),
    sample: false,
    variables,
    log,
    guest: false,
  });
}

/** Two whole gateways with a home each, on one database and one ledger. The second reaches the ledger by `cable`. */
export async function startPair(env = {}) {
  const cleanup = new Cleanup();
  onTestFinished(() => cleanup[Symbol.asyncDispose]());
  const direct = await createDatabase(
    "create table item (id int primary key, n int); insert into item select generate_series(1, 20), 0",
  );
  const books = await createDatabase();
  for (const database of [direct, books]) cleanup.defer(() => database[Symbol.asyncDispose]());
  const byCable = new URL(books.url);
  const cable = await balancer(cleanup, [Number(byCable.port)]);
  byCable.port = String(cable.port);
  const rules = [{ id: "ask", match: { op: "delete", table: "item" }, verdict: "require_approval" }];
  const shared = {
    BELAY_BACKEND_URL: direct.url,
    BELAY_GATE: "guarantee",
    BELAY_POLICY_FILE: scratchFile("policy.json", JSON.stringify({ rules })),
    ...env,
  };
  const closingOne = new Cleanup();
  const stopOne = () => closingOne[Symbol.asyncDispose]();
  cleanup.defer(stopOne);
  const one = await startIn(closingOne, { ...shared, BELAY_LEDGER_URL: books.url });
  const two = await startIn(cleanup, { ...shared, BELAY_LEDGER_URL: byCable.href });
  const { run, password } = await one.ledger.startRun();

  async function agentAt(port: number) {
    const client = new pg.Client({ host: "127.0.0.1", port, user: run.id, password, database: direct.name });
    await client.on("error", () => {}).connect();
    cleanup.defer(() => client.end());
    return client;
  }
  return { cleanup, direct, cable, one, two, stopOne, run, agentAt };
}

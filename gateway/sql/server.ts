import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { configuredDatabases, furtherName } from "../../base/database-settings.ts";
import { messageOf } from "../../base/errors.ts";
import { repeat } from "../../base/repeat.ts";
import { ConnectionLimit } from "../../base/connection-limit.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { GateParts } from "../path/gatekeeper.ts";
import { watchInterruptions } from "../path/interruptions.ts";
import { type AgentConnection, databaseAskedBy, type Login } from "./login/login.ts";
import { cancelRequests } from "./login/cancels.ts";
import { loadParser, warmParser } from "./classify/parse.ts";
import { type DatabaseObservers, ServedDatabase } from "./served-database.ts";
import { SHUTTING_DOWN } from "./session/client-session.ts";
import { acceptClient } from "./login/accept-client.ts";
import { cancelOnBackend } from "./login/cancel-on-backend.ts";
import { FailedLogins } from "./login/failed-logins.ts";
import { adopt } from "./wire/sockets.ts";
import { statementMemory } from "./wire/statement-memory.ts";

export interface SqlGateway {
  port: number;
  connections(): number;
  /** Takes no new work, and waits for open transactions until their grace is over. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

export interface SqlGatewayOptions extends GateParts, DatabaseObservers {
  /** The main one first. */
  databases: ProtectedDatabase[];
  prepare: (database: ProtectedDatabase) => Promise<void>;
}

/** By then the rest of the gateway is up. */
const STARTED_MS = 100;
const ORPHAN_POLL_MS = 250;
const DRAIN_POLL_MS = 25;

/** Listens for Postgres clients. */
export async function startSqlGateway(options: SqlGatewayOptions): Promise<SqlGateway> {
  const { settings, databases, ledger, log } = options;
  statementMemory.limit = settings.limits.statementMemoryBytes;
  const served = databases.map((database) => {
    const own = { database, furtherDatabase: furtherName(database.name), prepare: () => options.prepare(database) };
    return new ServedDatabase({ ...options, ...own });
  });
  const main = served[0]!;
  const [connectionLimit, failedLogins] = [new ConnectionLimit(settings.limits.connections), new FailedLogins()];
  const sockets = new Set<Socket>();
  const connections = (): AgentConnection[] => served.flatMap((one) => [...one.connections]);
  const cancels = cancelRequests(connections, ledger.signals);
  const configured = configuredDatabases(settings);

  /** Any other name is the main server's to answer for, since it may be a scratch database. */
  function servedTo(login: Login): ServedDatabase {
    const wanted = databaseAskedBy(login);
    const { name } = configured.slice(1).find((one) => one.name === wanted || one.servedAs === wanted) ?? {};
    return served.find(({ parts }) => parts.database.name === name) ?? main;
  }

  async function serve(socket: Socket): Promise<void> {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    const arrival = await acceptClient(socket, {
      tls: settings.tls,
      timeLimitMs: settings.limits.loginMs,
      connectionLimit,
      failedLogins,
      verifierFor: (user) => main.logins.verifierFor(user),
    });
    if (arrival.kind === "closed") return log.debug(`A client did not log in: ${arrival.reason}`);
    if (arrival.kind === "cancel") {
      await cancels.cancel(arrival.key);
      return void arrival.socket.end();
    }
    const connection = await servedTo(arrival).admit(arrival);
    if (!server.listening) connection?.clientSession.drain();
  }

  function disconnect({ clientSession, backend, cancelKey }: AgentConnection, reason: string): Promise<void> {
    return clientSession.interrupt("57P01", reason, () => cancelOnBackend(backend, cancelKey));
  }

  async function closeInterrupted(): Promise<void> {
    const oldest = connections()
      .map(({ since }) => since)
      .toSorted()[0];
    for (const { id, stoppedAt, revokedAt } of oldest ? await ledger.interruptions(new Date(oldest)) : []) {
      const affected = connections().filter(
        ({ run, since }) => run === id && (revokedAt !== null || since <= (stoppedAt ?? "")),
      );
      await Promise.all(
        affected.map((connection) => disconnect(connection, `run ${id} was ${revokedAt ? "revoked" : "stopped"}`)),
      );
    }
  }

  async function closeOrphans(): Promise<void> {
    const orphans = connections().filter(({ clientSession }) => clientSession.isOrphaned);
    await Promise.all(orphans.map((connection) => disconnect(connection, "the client has gone")));
  }

  await loadParser();
  const server = createServer({ pauseOnConnect: true }, (accepted) => {
    const socket = adopt(accepted);
    serve(socket).catch((error: unknown) => {
      log.error({ err: error }, `Dropped a connection: ${messageOf(error)}`);
      socket.destroy();
    });
  });
  await once(server.listen(settings.sqlPort, settings.host), "listening");
  server.on("error", (error) => log.error(`Could not accept a connection: ${error.message}`));

  for (const one of served) one.start();
  setTimeout(warmParser, STARTED_MS).unref();
  const loops = [
    ...served,
    watchInterruptions(ledger, log, closeInterrupted),
    repeat("look for vanished clients", ORPHAN_POLL_MS, log, closeOrphans),
  ];
  return {
    port: (server.address() as AddressInfo).port,
    connections: () => connections().length,
    async drain() {
      server.close();
      const deadline = performance.now() + settings.limits.shutdownGraceMs;
      for (; connections().length > 0 && performance.now() < deadline; await sleep(DRAIN_POLL_MS))
        for (const { clientSession } of connections()) clientSession.drain();
    },
    async close() {
      server.close();
      cancels.close();
      await Promise.all(loops.map((loop) => loop.stop()));
      await Promise.all(connections().map((connection) => disconnect(connection, SHUTTING_DOWN)));
      for (const socket of sockets) socket.destroySoon();
      await Promise.all(served.map((one) => one.signOff()));
    },
  };
}

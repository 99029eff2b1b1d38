import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import { repeat } from "../../base/repeat.ts";
import { ConnectionLimit } from "../../base/connection-limit.ts";
import { preparedByAgents, type PreparedTransaction } from "../../capture/postgres/sessions/open-transactions.ts";
import { watchInterruptions } from "../path/interruptions.ts";
import { Logins, type LoginParts, type AgentConnection, type Login } from "./login/login.ts";
import { cancelRequests } from "./login/cancels.ts";
import { loadParser } from "./classify/parse.ts";
import { SHUTTING_DOWN } from "./session/client-session.ts";
import { acceptClient } from "./login/accept-client.ts";
import { cancelOnBackend } from "./login/cancel-on-backend.ts";
import { FailedLogins } from "./login/failed-logins.ts";
import { keepHouse } from "./housekeeping.ts";
import { type Idleness, IdleTransactions } from "./session/idle-transactions.ts";
import { adopt } from "./wire/sockets.ts";
import { statementMemory } from "./wire/statement-memory.ts";

export interface SqlGateway {
  port: number;
  connections(): number;
  /** Takes no new work, and waits for open transactions until their grace is over. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

export interface SqlGatewayOptions extends Omit<LoginParts, "resource"> {
  onIdle?: (transactions: Idleness[]) => void;
  onPrepared?: (transactions: PreparedTransaction[]) => void;
}

const ORPHAN_POLL_MS = 250;
const DRAIN_POLL_MS = 25;
const HOUSEKEEPING_MS = 5000;
const POLL_MS = 1000;

/** Listens for Postgres clients. */
export async function startSqlGateway(options: SqlGatewayOptions): Promise<SqlGateway> {
  const { settings, database, ledger, log } = options;
  statementMemory.limit = settings.limits.statementMemoryBytes;
  const logins = new Logins({ ...options, resource: database });
  const [connectionLimit, failedLogins] = [new ConnectionLimit(settings.limits.connections), new FailedLogins()];
  const sockets = new Set<Socket>();
  const connections = new Set<AgentConnection>();
  const cancels = cancelRequests(connections, database.backend, ledger.signals);
  const idleTransactions = new IdleTransactions(database.admin, settings.limits, log);
  const { activity } = ledger;
  const housekeeping = activity.chore(() => keepHouse(database, connections));
  const preparedWatch = activity.chore(async () => {
    const prepared = await preparedByAgents(database.admin);
    options.onPrepared?.(prepared);
    // Anyone may commit it, and its record then has to reach the ledger.
    if (prepared.length > 0) await activity.wake();
  });

  /** Keeps the gateway awake for as long as the connection lasts. */
  async function admit(login: Login): Promise<AgentConnection | undefined> {
    const hasRested = housekeeping.isResting;
    const release = await activity.hold();
    // If it fails, a write that needs a table armed asks again.
    if (hasRested) await housekeeping.run().catch(() => {});
    const connection = await logins.admit(login).catch((error: unknown) => {
      release();
      throw error;
    });
    if (connection && !connection.server.closed) connection.server.on("close", release);
    else release();
    return connection;
  }

  async function serve(socket: Socket): Promise<void> {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    const arrival = await acceptClient(socket, {
      tls: settings.tls,
      timeLimitMs: settings.limits.loginMs,
      connectionLimit,
      failedLogins,
      verifierFor: (user) => logins.verifierFor(user),
    });
    if (arrival.kind === "closed") return log.debug(`A client did not log in: ${arrival.reason}`);
    if (arrival.kind === "cancel") {
      await cancels.cancel(arrival.key);
      return void arrival.socket.end();
    }
    const connection = await admit(arrival);
    if (connection && !connection.server.closed) connections.add(connection);
    connection?.server.on("close", () => connections.delete(connection));
    if (!server.listening) connection?.clientSession.drain();
  }

  function disconnect({ clientSession, cancelKey }: AgentConnection, reason: string): Promise<void> {
    return clientSession.interrupt("57P01", reason, () => cancelOnBackend(database.backend, cancelKey));
  }

  async function closeInterrupted(): Promise<void> {
    const oldest = [...connections].map(({ since }) => since).toSorted()[0];
    for (const { id, stoppedAt, revokedAt } of oldest ? await ledger.interruptions(new Date(oldest)) : []) {
      const affected = [...connections].filter(
        ({ run, since }) => run === id && (revokedAt !== null || since <= (stoppedAt ?? "")),
      );
      await Promise.all(
        affected.map((connection) => disconnect(connection, `run ${id} was ${revokedAt ? "revoked" : "stopped"}`)),
      );
    }
  }

  async function closeOrphans(): Promise<void> {
    const orphans = [...connections].filter(({ clientSession }) => clientSession.isOrphaned);
    await Promise.all(orphans.map((connection) => disconnect(connection, "the client has gone")));
  }

  await Promise.all([loadParser(), database.registerGateway()]);
  const server = createServer({ pauseOnConnect: true }, (accepted) => {
    const socket = adopt(accepted);
    serve(socket).catch((error: unknown) => {
      log.error({ err: error }, `Dropped a connection: ${messageOf(error)}`);
      socket.destroy();
    });
  });
  await once(server.listen(settings.sqlPort, settings.host), "listening");
  server.on("error", (error) => log.error(`Could not accept a connection: ${error.message}`));

  const loops = [
    watchInterruptions(ledger, log, closeInterrupted),
    repeat("look for vanished clients", ORPHAN_POLL_MS, log, closeOrphans),
    repeat("keep up with the database", POLL_MS, log, () => housekeeping.run(HOUSEKEEPING_MS)),
    repeat("look for idle transactions", POLL_MS, log, async () => {
      const idle = await idleTransactions.look(connections);
      options.onIdle?.(idle);
    }),
    repeat("look for prepared transactions", POLL_MS, log, () => preparedWatch.run()),
  ];
  return {
    port: (server.address() as AddressInfo).port,
    connections: () => connections.size,
    async drain() {
      server.close();
      const deadline = performance.now() + settings.limits.shutdownGraceMs;
      for (; connections.size > 0 && performance.now() < deadline; await sleep(DRAIN_POLL_MS))
        for (const { clientSession } of connections) clientSession.drain();
    },
    async close() {
      server.close();
      cancels.close();
      await Promise.all(loops.map((loop) => loop.stop()));
      await Promise.all([...connections].map((connection) => disconnect(connection, SHUTTING_DOWN)));
      for (const socket of sockets) socket.destroySoon();
      await database.deregisterGateway().catch((error: unknown) => log.warn(`Could not sign off: ${messageOf(error)}`));
    },
  };
}

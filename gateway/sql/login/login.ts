import type { Socket } from "node:net";
import type { Backend } from "../../../base/backend.ts";
import { refuseTransactionPooler } from "../../../base/connect.ts";
import { configuredDatabases } from "../../../base/database-settings.ts";
import { messageOf } from "../../../base/errors.ts";
import { TransactionPooler } from "../../../base/pooler.ts";
import { scramVerifier } from "../../../base/scram.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { type GateParts, Gatekeeper } from "../../path/gatekeeper.ts";
import { attachRun } from "./attach.ts";
import { Scratch } from "../classify/scratch.ts";
import { ClientSession } from "../session/client-session.ts";
import { connectBackend } from "./connect-backend.ts";
import { LoginFailure } from "./login-failure.ts";
import { InternalQueries } from "../session/internal-queries.ts";
import { BackendConnection } from "../session/backend-connection.ts";
import { noBeliefs } from "../commit/refused-emptying.ts";
import { ScratchQueries, ScratchGate } from "../commit/scratch-gate.ts";
import { TransactionGate } from "../commit/transaction-gate.ts";
import { encodeReport, type Report } from "../wire/report.ts";

export interface LoginParts extends GateParts {
  database: ProtectedDatabase;
  /** Resolves once capture is installed there. */
  prepare: () => Promise<void>;
}

export interface Login {
  socket: Socket;
  user: string;
  parameters: Map<string, Buffer>;
}

export interface AgentConnection {
  run: string;
  /** When its credentials were last known to be good. */
  since: string;
  backend: Backend;
  cancelKey: Buffer;
  backendPid: number;
  server: Socket;
  connection: BackendConnection;
  clientSession: ClientSession;
}

export const databaseAskedBy = ({ parameters, user }: Login): string => parameters.get("database")?.toString() || user;

/** Gives a client that has logged in its own backend, tied to its run. */
export class Logins {
  readonly #ownVerifier: string | undefined;
  readonly #provedPrepared = new Set<string>();
  readonly #beliefs = noBeliefs();
  readonly #preparedInScratch = new Set<string>();

  constructor(private readonly parts: LoginParts) {
    const { password } = parts.database.backend;
    this.#ownVerifier = password ? scramVerifier(password) : undefined;
  }

  async verifierFor(user: string): Promise<string | undefined> {
    if (user === this.parts.database.backend.user) return this.#ownVerifier;
    const run = await this.parts.ledger.run(user);
    return (!run?.revokedAt && run?.verifier) || undefined;
  }

  /** Undefined when the client was turned away, or left. */
  async admit(login: Login): Promise<AgentConnection | undefined> {
    const turnAway = (report: Omit<Report, "severity">): undefined =>
      void login.socket.end(encodeReport({ ...report, severity: "FATAL" })).resume();
    const { database, settings, furtherDatabase } = this.parts;
    const all = configuredDatabases(settings);
    const wanted = furtherDatabase ? database.databaseName : databaseAskedBy(login);
    const names = all.map(({ databaseName }) => databaseName);
    const scratch = new Scratch(settings.scratchDatabases, database.databaseName, wanted, names);
    if (!scratch.isReachable) {
      const served = `${all.length > 1 ? "databases" : "database"} ${all.map(({ servedAs }) => `"${servedAs}"`).join(", ")}`;
      const others = scratch.globs.length > 0 ? ` and scratch databases (${scratch.globs.join(", ")})` : "";
      return turnAway({
        code: "3D000",
        message: `belay: blocked: this gateway serves only the ${served}${others}, not "${wanted}"`,
      });
    }
    if (furtherDatabase && !(await this.parts.ledger.run(login.user))) {
      const message = `belay: blocked: the backend's login is for the main database alone. For ${furtherDatabase}, use "belay run start"`;
      return turnAway({ code: "28000", message });
    }
    try {
      return await this.#connect(login, scratch);
    } catch (error) {
      this.parts.log.warn(`Could not connect an agent to Postgres: ${messageOf(error)}`);
      if (error instanceof LoginFailure) return turnAway(error.report);
      if (error instanceof TransactionPooler) return turnAway({ code: "08004", message: `belay: ${error.fault}` });
      return turnAway({
        code: "58000",
        message: "belay: capture could not be set up for this connection; the gateway's log says why",
      });
    }
  }

  async #connect({ socket: client, user, parameters }: Login, scratch: Scratch): Promise<AgentConnection | undefined> {
    const { database, ledger, log, settings } = this.parts;
    const since = new Date().toISOString();
    const run = user === database.backend.user ? await ledger.defaultRun() : await ledger.run(user);
    if (!run || run.revokedAt) throw new Error(`run ${user} was revoked while it logged in`);

    const passedOn = new Map([...parameters].filter(([name]) => !/^belay\./i.test(name)));
    const backend = { ...database.backend, database: scratch.connectedTo };
    // Any other failure comes again below, in the words that the agent is owed.
    await refuseTransactionPooler(backend).catch((error: unknown) => {
      if (error instanceof TransactionPooler) throw error;
    });
    const { socket: server, greeting, cancelKey } = await connectBackend(backend, passedOn);
    try {
      await this.parts.prepare();
      if (settings.databases && scratch.isInProtected) await ledger.noteVisit(run.id, database.id);
      const connection = new BackendConnection(server, greeting, client);
      const gatekeeper = new Gatekeeper(this.parts, "sql", run.id);
      const internal = new (scratch.isInProtected ? InternalQueries : ScratchQueries)(connection, database.gatewayKey);
      const attached = await (internal instanceof ScratchQueries
        ? internal.open(scratch)
        : attachRun(this.parts, internal, run.id));
      const { backendPid } = attached;
      connection.noteBackend(backendPid);
      const parts = { connection, internal, gatekeeper, database, scratch, ...attached };
      const gate = scratch.isInProtected
        ? new TransactionGate({ ...parts, provedPrepared: this.#provedPrepared, beliefs: this.#beliefs })
        : new ScratchGate({ ...parts, provedPrepared: this.#preparedInScratch, beliefs: noBeliefs() });
      if (client.destroyed) {
        connection.close();
        return undefined;
      }
      client.write(Buffer.concat(greeting));
      return {
        run: run.id,
        since,
        backend,
        cancelKey,
        backendPid,
        server,
        connection,
        clientSession: new ClientSession({
          client,
          server,
          connection,
          gate,
          log,
          messageBytes: settings.limits.messageBytes,
        }),
      };
    } catch (error) {
      server.destroy();
      throw error;
    }
  }
}

import type { Socket } from "node:net";
import { refuseTransactionPooler } from "../../../base/connect.ts";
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
  cancelKey: Buffer;
  backendPid: number;
  server: Socket;
  connection: BackendConnection;
  clientSession: ClientSession;
}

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
    const { databaseName } = this.parts.database;
    const wanted = login.parameters.get("database")?.toString() || login.user;
    const scratch = new Scratch(this.parts.settings.scratchDatabases, databaseName, wanted);
    if (!scratch.isReachable) {
      const others = scratch.globs.length > 0 ? ` and scratch databases (${scratch.globs.join(", ")})` : "";
      return turnAway({
        code: "3D000",
        message: `belay: blocked: this gateway serves only the database "${databaseName}"${others}, not "${wanted}"`,
      });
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

import type { Socket } from "node:net";
import { LRUCache } from "lru-cache";
import type { Backend } from "../../../base/backend.ts";
import { refuseTransactionPooler } from "../../../base/connect.ts";
import { configuredDatabases, reservedDatabases } from "../../../base/database-settings.ts";
import { messageOf } from "../../../base/errors.ts";
import { TransactionPooler } from "../../../base/pooler.ts";
import { scramVerifier } from "../../../base/scram.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { OwnDatabase } from "../../../ledger/runs/own-databases.ts";
import { type GateParts, Gatekeeper } from "../../path/gatekeeper.ts";
import { attachRun } from "./attach.ts";
import { MAINTENANCE, Scratch, WHICH_ARE_SCRATCH } from "../classify/scratch.ts";
import { ClientSession } from "../session/client-session.ts";
import { connectBackend } from "./connect-backend.ts";
import { LoginFailure } from "./login-failure.ts";
import { RunDatabases } from "./run-databases.ts";
import type { UseWatch } from "./use-watch.ts";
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

/** Who is logging in, and where to. */
interface Target extends Pick<AgentConnection, "since"> {
  gatekeeper: Gatekeeper;
  scratch: Scratch;
  runDatabases?: RunDatabases;
  /** Set if the run created that database. */
  own?: OwnDatabase;
  watch?: UseWatch;
}

const MOST_WATCHED = 1000;

export const databaseAskedBy = ({ parameters, user }: Login): string => parameters.get("database")?.toString() || user;

/** Gives a client that has logged in its own backend, tied to its run. */
export class Logins {
  readonly #ownVerifier: string | undefined;
  readonly #provedPrepared = new Set<string>();
  readonly #beliefs = noBeliefs();
  readonly #preparedInScratch = new Set<string>();
  /** By the action that created the database. */
  readonly #watches = new LRUCache<string, UseWatch>({ max: MOST_WATCHED });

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
    const { ledger, furtherDatabase } = this.parts;
    if (furtherDatabase && !(await ledger.run(login.user))) {
      const message = `belay: blocked: the backend's login is for the main database alone. For ${furtherDatabase}, use "belay run start"`;
      return turnAway({ code: "28000", message });
    }
    try {
      const target = await this.#targetOf(login);
      const connect = () => this.#connect(login, target);
      if (target.scratch.isReachable) return await (target.watch?.duringLogin(connect) ?? connect());
      return turnAway({ code: "3D000", message: this.#notServed(target) });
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

  async #targetOf(login: Login): Promise<Target> {
    const { database, ledger, settings, furtherDatabase } = this.parts;
    const since = new Date().toISOString();
    const isDefault = login.user === database.backend.user;
    const run = isDefault ? await ledger.defaultRun() : await ledger.run(login.user);
    if (!run || run.revokedAt) throw new Error(`run ${login.user} was revoked while it logged in`);

    const gatekeeper = new Gatekeeper(this.parts, "sql", run.id);
    // The default run is shared by every holder of the backend's login, so it owns nothing.
    const runDatabases = isDefault || furtherDatabase ? undefined : new RunDatabases(gatekeeper, database.backendUrl);
    const place = {
      globs: settings.scratchDatabases,
      protectedName: database.databaseName,
      connectedTo: furtherDatabase ? database.databaseName : databaseAskedBy(login),
      reserved: reservedDatabases(settings),
      ownership: runDatabases,
    };
    const own = new Scratch(place).mayOwn(place.connectedTo) ? await runDatabases?.find(place.connectedTo) : undefined;
    const watch = own && (this.#watches.get(own.action) ?? runDatabases?.watch(own, database.admin));
    if (own) this.#watches.set(own.action, watch);
    const scratch = new Scratch({ ...place, isInOwn: own !== undefined });
    return { since, gatekeeper, runDatabases, own, watch, scratch };
  }

  #notServed({ scratch: { globs, connectedTo }, runDatabases }: Target): string {
    const all = configuredDatabases(this.parts.settings);
    const served = `${all.length > 1 ? "databases" : "database"} ${all.map(({ servedAs }) => `"${servedAs}"`).join(", ")}`;
    const listed = globs.length > 0 ? ` (${globs.join(", ")})` : "";
    const shared = runDatabases ? "" : `. The backend's own login owns none: use "belay run start"`;
    return `belay: blocked: this gateway serves only the ${served} and scratch databases, not "${connectedTo}". Those are ${WHICH_ARE_SCRATCH}${listed}${shared}`;
  }

  async #connect({ socket: client, parameters }: Login, target: Target): Promise<AgentConnection | undefined> {
    const { database, ledger, log, settings } = this.parts;
    const { since, gatekeeper, scratch, runDatabases, own, watch } = target;
    const { run } = gatekeeper;
    const passedOn = new Map([...parameters].filter(([name]) => !/^belay\./i.test(name)));
    const backend = { ...database.backend, database: scratch.connectedTo };
    // In the run's own database, the sessions of this test would count as someone else's.
    const tested = own ? { ...backend, database: MAINTENANCE } : backend;
    // Any other failure comes again below, in the words that the agent is owed.
    await refuseTransactionPooler(tested).catch((error: unknown) => {
      if (error instanceof TransactionPooler) throw error;
    });
    const began = performance.now();
    const { socket: server, greeting, cancelKey } = await connectBackend(backend, passedOn);
    try {
      await this.parts.prepare();
      if (settings.databases && scratch.isInProtected) await ledger.noteVisit(run, database.id);
      const connection = new BackendConnection(server, greeting, client);
      const internal = new (scratch.isInProtected ? InternalQueries : ScratchQueries)(connection, database.gatewayKey);
      const attached = await (internal instanceof ScratchQueries
        ? internal.open(scratch)
        : attachRun(this.parts, internal, run));
      if (own && internal instanceof ScratchQueries)
        await runDatabases?.enter(own, await internal.session(), performance.now() - began);
      const { backendPid } = attached;
      connection.noteBackend(backendPid);
      const parts = { connection, internal, gatekeeper, database, scratch, runDatabases, ...attached };
      const gate = scratch.isInProtected
        ? new TransactionGate({ ...parts, provedPrepared: this.#provedPrepared, beliefs: this.#beliefs })
        : new ScratchGate({ ...parts, provedPrepared: this.#preparedInScratch, beliefs: noBeliefs() }, watch);
      if (client.destroyed) {
        connection.close();
        return undefined;
      }
      client.write(Buffer.concat(greeting));
      return {
        run,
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

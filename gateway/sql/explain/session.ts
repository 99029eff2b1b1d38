import { furtherName, reservedDatabases } from "../../../base/database-settings.ts";
import { newId } from "../../../base/ids.ts";
import { sqlFiles } from "../../../base/sql-file.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { type Admission, Allowed } from "../../path/admission.ts";
import { type GateParts, Gatekeeper } from "../../path/gatekeeper.ts";
import type { Submission } from "../../path/proposal.ts";
import { loadParser } from "../classify/parse.ts";
import { RunDatabases } from "../login/run-databases.ts";
import { Scratch } from "../classify/scratch.ts";
import { noBeliefs } from "../commit/refused-emptying.ts";
import { TransactionGate } from "../commit/transaction-gate.ts";
import { attachRun } from "../login/attach.ts";
import { cancelOnBackend } from "../login/cancel-on-backend.ts";
import { connectBackend } from "../login/connect-backend.ts";
import { BackendConnection } from "../session/backend-connection.ts";
import { Halt } from "../session/halt.ts";
import { InternalQueries } from "../session/internal-queries.ts";
import { message } from "../wire/encode.ts";
import { firstColumn, query } from "../wire/messages.ts";
import type { Outcome } from "../wire/replies.ts";

export const sqlText = sqlFiles(new URL("sql/", import.meta.url));

export interface ExplainParts extends Pick<GateParts, "settings" | "ledger" | "policy" | "log"> {
  database: ProtectedDatabase;
  /** Without one, it is a run that has done nothing yet. */
  run?: string;
}

const SESSION = { client_encoding: "UTF8", application_name: "belay explain" };

/** Gives each verdict and acts on none: it records nothing, asks for no approval and spends none. */
class DryGatekeeper extends Gatekeeper {
  override async admit(action: Submission): Promise<Admission> {
    const { statements, effects, hazards, proof = null } = action;
    const decision = await this.preview(action);
    return new Allowed(this, action, {
      statements,
      effects,
      hazards: [...hazards],
      proof,
      approval: null,
      ...decision,
    });
  }

  override recordAhead(): Promise<void> {
    throw new Error("a statement that outlasts a rollback was about to be rehearsed");
  }
}

/** A backend that is set up as an agent's is, with its own gate. It never commits. */
export class ExplainSession {
  #rows: string | undefined;

  private constructor(
    readonly connection: BackendConnection,
    readonly gate: TransactionGate,
    readonly gatekeeper: Gatekeeper,
    readonly backendPid: number,
    /** Lets go of every lock at once, whatever is running. */
    readonly abort: () => Promise<void>,
  ) {
    connection.events.onWritable = () => {
      if (!connection.replies.copyingIn || this.#rows === undefined) return;
      connection.send(message("d", Buffer.from(this.#rows)));
      connection.send(message("c"));
      connection.flush();
      this.#rows = undefined;
    };
  }

  static async open({ run = newId("run"), ...parts }: ExplainParts): Promise<ExplainSession> {
    const { database } = parts;
    await loadParser();
    const parameters = new Map(Object.entries(SESSION).map(([name, value]) => [name, Buffer.from(value)]));
    const { socket, greeting, cancelKey } = await connectBackend(database.backend, parameters);
    const connection = new BackendConnection(socket, greeting);
    connection.events.onFault = () => socket.destroy();
    try {
      const internal = new InternalQueries(connection, database.gatewayKey);
      const { backendPid } = await attachRun(parts, internal, run);
      connection.noteBackend(backendPid);
      const gatekeeper = new DryGatekeeper(
        { onAction() {}, ...parts, furtherDatabase: furtherName(database.name) },
        "sql",
        run,
      );
      const scratch = new Scratch({
        globs: parts.settings.scratchDatabases,
        protectedName: database.databaseName,
        reserved: reservedDatabases(parts.settings),
        ownership: furtherName(database.name) ? undefined : new RunDatabases(gatekeeper, database.backendUrl),
      });
      const shared = { connection, internal, database, gatekeeper, scratch, backendPid };
      const gate = new TransactionGate({ ...shared, provedPrepared: new Set(), beliefs: noBeliefs() });
      return new ExplainSession(connection, gate, gatekeeper, backendPid, async () => {
        connection.stop();
        socket.destroy();
        await cancelOnBackend(database.backend, cancelKey);
      });
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** Throws Postgres's error as a `Halt`. `rows` are for a COPY FROM STDIN. */
  async send(sql: string, rows = ""): Promise<Outcome> {
    await this.#ask(sql, rows, false);
    return "done";
  }

  /** The JSON in the first cell. */
  async valueOf<Value>(sql: string): Promise<Value> {
    return JSON.parse((await this.#ask(sql, "", true)) ?? "null");
  }

  async #ask(sql: string, rows: string, seesRows: boolean): Promise<string | undefined> {
    let error: Buffer | undefined;
    let value: string | undefined;
    this.#rows = rows;
    const outcome = await this.connection.ask(query(sql), {
      seesRows,
      route: (frame, type) => {
        if (type === "E") error ??= Buffer.from(frame);
        if (type === "D") value ??= firstColumn(frame).toString();
        return undefined;
      },
    });
    if (outcome !== "done") throw new Halt(error);
    return value;
  }

  [Symbol.dispose](): void {
    this.connection.close();
  }
}

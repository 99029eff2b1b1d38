import pg from "pg";
import { type Backend, describeBackend } from "../../../base/backend.ts";
import { connectClient, disconnectClient } from "../../../base/connect.ts";
import { messageOf } from "../../../base/errors.ts";
import { sqlFiles } from "../../../base/sql-file.ts";
import { LedgerUnreachable } from "../storage.ts";

export const query = sqlFiles(new URL("queries/", import.meta.url));

const SILENCE_MS = 60_000;
/** A lost connection, a full disk, a shutdown, a failing disk, a standby, an ended session, and a turn that never came. */
const OUTAGES = /^(08|53|57|58|25006|25P03|55P03)/;

/** Postgres text cannot hold a NUL, which SQLite's can. */
const escaped = (text: string) => text.replaceAll("\uffff", "\uffff1").replaceAll("\0", "\uffff0");
const unescaped = (text: string) => text.replaceAll("\uffff0", "\0").replaceAll("\uffff1", "\uffff");

/** One connection to the ledger's server. */
export class Session {
  isOpen = true;

  private constructor(
    readonly client: pg.Client,
    private readonly backend: Backend,
  ) {
    client.on("error", () => this.destroy()).on("end", () => this.destroy());
    client.setTypeParser(pg.types.builtins.INT8, Number);
    client.setTypeParser(pg.types.builtins.NUMERIC, Number);
    client.setTypeParser(pg.types.builtins.TEXT, unescaped);
  }

  static async open(backend: Backend): Promise<Session> {
    const client = await connectClient(backend, "belay ledger").catch((error: unknown) => {
      throw new LedgerUnreachable(messageOf(error));
    });
    const session = new Session(client, backend);
    await session.run(query("prepare-connection")).catch((error: unknown) => {
      session.destroy();
      throw error;
    });
    return session;
  }

  async run<Row extends object>(text: string, parameters: readonly unknown[] = [], silenceMs = SILENCE_MS) {
    const values = parameters.map((value) => (typeof value === "string" ? escaped(value) : value));
    const timer = setTimeout(() => this.destroy(), silenceMs);
    try {
      return await this.client.query<Row>(text, values);
    } catch (error) {
      if (error instanceof pg.DatabaseError && !OUTAGES.test(error.code ?? "")) throw error;
      this.destroy();
      throw new LedgerUnreachable(`${describeBackend(this.backend)}: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  /** The server rolls back what is open. */
  destroy(): void {
    this.isOpen = false;
    this.client.connection.stream.destroy();
  }

  async close(): Promise<void> {
    if (!this.isOpen) return;
    this.isOpen = false;
    await disconnectClient(this.client);
  }
}

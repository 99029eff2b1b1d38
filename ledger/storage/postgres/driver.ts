import type { CompiledQuery, DatabaseConnection, Driver, QueryResult, TransactionSettings } from "kysely";
import type { Loan, Pool } from "./pool.ts";
import { query, type Session } from "./session.ts";

const WRITES = new Set(["InsertQueryNode", "UpdateQueryNode", "DeleteQueryNode"]);

async function execute<Row>(session: Session, { sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
  const { rows, rowCount } = await session.run<Row & object>(sql, parameters);
  return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
}

/** Holds a session only during a statement or a transaction. */
class Connection implements DatabaseConnection {
  #loan: Loan | undefined;

  constructor(private readonly pool: Pool) {}

  async executeQuery<Row>(compiled: CompiledQuery): Promise<QueryResult<Row>> {
    if (this.#loan) return execute(this.#loan.session, compiled);
    if (!WRITES.has(compiled.query.kind)) return this.pool.use("reader", (session) => execute(session, compiled));
    // A lone write takes its turn too, so that none lands in the middle of a transaction.
    await this.begin("writer");
    try {
      const result = await this.executeQuery<Row>(compiled);
      await this.commit();
      return result;
    } finally {
      await this.rollBack();
    }
  }

  streamQuery(): never {
    throw new Error("the ledger is read in pages");
  }

  async begin(role: "reader" | "writer"): Promise<void> {
    this.#loan = await this.pool.borrow(role);
    await this.#loan.session.run(query(role === "writer" ? "begin-writing" : "begin-reading")).catch(async (error) => {
      await this.rollBack();
      throw error;
    });
  }

  async commit(afterwards?: (session: Session) => Promise<void>): Promise<void> {
    const loan = this.#loan;
    this.#loan = undefined;
    try {
      const ended = await loan?.session.run("commit");
      // That is how Postgres answers after a statement's error was caught.
      if (!loan || ended?.command !== "COMMIT") throw new Error("the ledger's transaction was rolled back");
      await afterwards?.(loan.session);
    } finally {
      loan?.giveBack();
    }
  }

  async rollBack(): Promise<void> {
    const loan = this.#loan;
    this.#loan = undefined;
    await loan?.session.run("rollback").catch(() => loan.session.destroy());
    loan?.giveBack();
  }
}

/** Gives Postgres what SQLite's `begin immediate` gives: writers run one after another, across all processes. */
export const serialDriver = (pool: Pool, afterCommit: (session: Session) => Promise<void>): Driver => ({
  async init() {},
  acquireConnection: async () => new Connection(pool),
  beginTransaction: (connection: Connection, { accessMode }: TransactionSettings) =>
    connection.begin(accessMode === "read only" ? "reader" : "writer"),
  commitTransaction: (connection: Connection) => connection.commit(afterCommit),
  rollbackTransaction: (connection: Connection) => connection.rollBack(),
  releaseConnection: (connection: Connection) => connection.rollBack(),
  // Kysely would skip this for a driver that was never used, so the pool's owner closes it.
  async destroy() {},
});

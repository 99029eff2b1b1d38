// One protected database behind the SQL port: its agents' logins and connections, and the work that follows it.
import { messageOf } from "../../base/errors.ts";
import { type Loop, repeat } from "../../base/repeat.ts";
import { preparedByAgents, type PreparedTransaction } from "../../capture/postgres/sessions/open-transactions.ts";
import { keepHouse } from "./housekeeping.ts";
import { type AgentConnection, type Login, type LoginParts, Logins } from "./login/login.ts";
import { type Idleness, IdleTransactions } from "./session/idle-transactions.ts";

export interface DatabaseObservers {
  onAnswer?: (database: string, isUp: boolean) => void;
  onIdle?: (database: string, transactions: Idleness[]) => void;
  onPrepared?: (database: string, transactions: PreparedTransaction[]) => void;
}

const HOUSEKEEPING_MS = 5000;
const POLL_MS = 1000;

export class ServedDatabase {
  readonly connections = new Set<AgentConnection>();
  readonly logins: Logins;
  readonly #housekeeping;
  #loops: Loop[] = [];

  constructor(readonly parts: LoginParts & DatabaseObservers) {
    const { database, ledger, prepare } = parts;
    this.logins = new Logins(parts);
    this.#housekeeping = ledger.activity.chore(async () => {
      await prepare();
      await keepHouse(database, this.connections);
    });
  }

  start(): void {
    const { database, ledger, settings, log, prepare, onAnswer, onIdle, onPrepared } = this.parts;
    const { activity } = ledger;
    const idleTransactions = new IdleTransactions(database.admin, settings.limits, log);
    const preparedWatch = activity.chore(async () => {
      const asking = prepare().then(() => preparedByAgents(database.admin));
      const [{ status }] = await Promise.allSettled([asking]);
      onAnswer?.(database.name, status === "fulfilled");
      const prepared = await asking;
      onPrepared?.(database.name, prepared);
      // Anyone may commit it, and its record then has to reach the ledger.
      if (prepared.length > 0) await activity.wake();
    });
    const place = database.type.store?.name;
    this.#loops = [
      repeat(`keep up with the ${place}`, POLL_MS, log, () => this.#housekeeping.run(HOUSEKEEPING_MS)),
      repeat(`look for idle transactions in the ${place}`, POLL_MS, log, async () => {
        const idle = await idleTransactions.look(this.connections);
        onIdle?.(database.name, idle);
      }),
      repeat(`look for prepared transactions in the ${place}`, POLL_MS, log, () => preparedWatch.run()),
    ];
  }

  /** Keeps the gateway awake for as long as the connection lasts. */
  async admit(login: Login): Promise<AgentConnection | undefined> {
    const { ledger, database } = this.parts;
    const hasRested = this.#housekeeping.isResting;
    const release = await ledger.activity.hold(database.id);
    // If it fails, a write that needs a table armed asks again.
    if (hasRested) await this.#housekeeping.run().catch(() => {});
    const connection = await this.logins.admit(login).catch((error: unknown) => {
      release();
      throw error;
    });
    if (!connection || connection.server.closed) release();
    else {
      this.connections.add(connection);
      connection.server.on("close", () => this.connections.delete(connection)).on("close", release);
    }
    return connection;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#loops.map((loop) => loop.stop()));
  }

  async signOff(): Promise<void> {
    const { database, log } = this.parts;
    await database.deregisterGateway().catch((error: unknown) => log.warn(`Could not sign off: ${messageOf(error)}`));
  }
}

import type { Limits } from "../../../base/limits.ts";
import type { Logger } from "../../../base/log.ts";
import { counted } from "../../../base/text.ts";
import type { Connections } from "../../../capture/postgres/connections.ts";
import { lockWaiters } from "../../../capture/postgres/sessions/open-transactions.ts";
import type { AgentConnection } from "../login/login.ts";
import { FLUSH } from "../wire/messages.ts";

/** A transaction that has waited for its agent since the look before. */
export interface Idleness {
  idleSeconds: number;
  waiters: number;
  ended: boolean;
}

const traffic = ({ connection, server }: AgentConnection): number =>
  server.bytesRead + (connection.client?.bytesRead ?? 0);

/** Whether a transaction is open, and only the agent can move it on: by sending more, or by reading. */
function waitsForAgent({ connection, server }: AgentConnection): boolean {
  const { settled, status, batchOpen, copyingIn } = connection.replies;
  if (settled) return status !== "I" || batchOpen;
  return server.isPaused() || (copyingIn && !connection.congested);
}

/** Ends the transactions that agents forget. It goes by the wire, which no setting of the agent's can change. */
export class IdleTransactions {
  readonly #silent = new WeakMap<AgentConnection, { bytes: number; since: number; flushed?: boolean }>();

  constructor(
    private readonly admin: Connections,
    private readonly limits: Limits,
    private readonly log: Logger,
  ) {}

  async look(connections: Iterable<AgentConnection>): Promise<Idleness[]> {
    const { idleTransactionMs, blockingTransactionMs } = this.limits;
    const isPast = (idleMs: number, limitMs: number) => idleTransactionMs > 0 && limitMs > 0 && idleMs >= limitMs;
    const idle = [...connections].filter((connection) => this.#idleMs(connection) !== undefined);
    const pids = idle.map(({ backendPid }) => backendPid);
    // The plain limit holds even if Belay's own connection fails.
    const waitersOf = await lockWaiters(this.admin, pids).catch(() => () => []);
    return idle.flatMap((connection) => {
      const idleMs = this.#idleMs(connection);
      if (idleMs === undefined) return [];
      const waiters = waitersOf(connection.backendPid).length;
      const ended = isPast(idleMs, idleTransactionMs) || (waiters > 0 && isPast(idleMs, blockingTransactionMs));
      if (ended) this.#end(connection, idleMs, waiters);
      return [{ idleSeconds: idleMs / 1000, waiters, ended }];
    });
  }

  /** Undefined unless its transaction waits for the agent, and nothing has passed since the last look. */
  #idleMs(connection: AgentConnection): number | undefined {
    const [bytes, now, last] = [traffic(connection), performance.now(), this.#silent.get(connection)];
    if (last?.bytes !== bytes) return void this.#silent.set(connection, { bytes, since: now });
    if (waitsForAgent(connection)) return now - last.since;
    last.since = now;
    // Within a batch the server keeps its replies back, so a statement that has ended looks like one that runs.
    if (connection.connection.replies.batchOpen && !last.flushed) {
      last.flushed = true;
      connection.connection.send(FLUSH);
      connection.connection.flush();
    }
    return undefined;
  }

  #end({ run, clientSession }: AgentConnection, idleMs: number, waiters: number): void {
    const harm = waiters > 0 ? `, with ${counted(waiters, "session")} waiting for its locks` : "";
    const why = `it was left open and idle for ${counted(Math.round(idleMs / 1000), "second")}${harm}`;
    this.log.warn({ run }, `Rolled back a transaction of run ${run}: ${why}.`);
    clientSession.end("25P03", `the transaction was rolled back: ${why}. Connect again, and commit without pausing`);
  }
}

import { parseDuration, parseSize } from "./quantities.ts";
import type { Variables } from "./variables.ts";

/** The limits that an operator can set. */
export interface Limits {
  /** On each port: so many that have logged in, and as many again that have yet to. */
  connections: number;
  loginMs: number;
  /** One Postgres message that carries a statement, its parameters or COPY data. */
  messageBytes: number;
  /** What all large statements in flight may take together, their parsing included. */
  statementMemoryBytes: number;
  /** For each run. */
  pendingApprovals: number;
  /** How long a shutdown waits for open transactions and requests. */
  shutdownGraceMs: number;
  /** How long an agent may leave a transaction open and idle. 0 turns off this limit and the next. */
  idleTransactionMs: number;
  /** The same, while another session waits for one of its locks. */
  blockingTransactionMs: number;
}

const HOUR_MS = 3600e3;

export const LIMITS: Limits = {
  connections: 1000,
  // Postgres's default authentication_timeout.
  loginMs: 60e3,
  messageBytes: 256 * 2 ** 20,
  statementMemoryBytes: 2 ** 30,
  pendingApprovals: 500,
  // Docker kills ten seconds after it has asked.
  shutdownGraceMs: 5e3,
  // The leader of a parallel pg_dump idles for as long as the dump takes.
  idleTransactionMs: HOUR_MS,
  // Long enough for a model to think between two statements.
  blockingTransactionMs: 30e3,
};

const parseCount = (text: string) => (/^[1-9]\d{0,8}$/.test(text) ? Number(text) : undefined);

const within = (value: number | undefined, least: number, most: number) =>
  value !== undefined && value >= least && value <= most ? value : undefined;

const parseDurationOrZero = (text: string) => (/^0(ms|s)?$/.test(text) ? 0 : parseDuration(text));

/** `recorded` are the last gateway's limits, which may lack some. */
export function limitsFrom(variables: Variables, recorded: Partial<Limits> = {}): Limits {
  const defaults = { ...LIMITS, ...recorded };
  const timeout = (name: string) => variables.parsed(name, "a duration such as 30s, or 0", parseDurationOrZero);
  const count = (name: string) => variables.parsed(name, "a whole number above zero", parseCount);
  return {
    connections: count("MAX_CONNECTIONS") ?? defaults.connections,
    loginMs:
      variables.parsed("LOGIN_TIMEOUT", "a duration of up to 1h", (text) => within(parseDuration(text), 1, HOUR_MS)) ??
      defaults.loginMs,
    messageBytes:
      variables.parsed("MAX_MESSAGE_BYTES", "a size from 64kB to 1GB", (text) =>
        within(parseSize(text), 2 ** 16, 2 ** 30),
      ) ?? defaults.messageBytes,
    statementMemoryBytes:
      variables.parsed("MAX_STATEMENT_MEMORY", "a size of at least 1MB", (text) =>
        within(parseSize(text), 2 ** 20, Infinity),
      ) ?? defaults.statementMemoryBytes,
    pendingApprovals: count("MAX_PENDING_APPROVALS") ?? defaults.pendingApprovals,
    shutdownGraceMs:
      variables.parsed("SHUTDOWN_GRACE", "a duration of up to 1h, or 0", (text) =>
        within(parseDurationOrZero(text), 0, HOUR_MS),
      ) ?? defaults.shutdownGraceMs,
    idleTransactionMs: timeout("IDLE_TRANSACTION_TIMEOUT") ?? defaults.idleTransactionMs,
    blockingTransactionMs: timeout("BLOCKING_TRANSACTION_TIMEOUT") ?? defaults.blockingTransactionMs,
  };
}

import { hostAndPort } from "./address.ts";
import { userInfo } from "node:os";
import type { ConnectionOptions } from "node:tls";
import { backendTls, SSL_MODES, type SslMode } from "./backend-tls.ts";
import { UsageError } from "./errors.ts";
import { splitPasswordCommand, urlKeywords } from "./postgres-url.ts";

/** A Postgres server and how to log in to it. */
export interface Backend {
  /** The variable that it came from, for messages. */
  setting: string;
  /** A name, an address, or the folder of a Unix socket. */
  host: string;
  port: number;
  user: string;
  /** Empty when the URL has none. */
  password: string;
  /** Prints the password to use in its place. */
  passwordCommand?: string;
  database: string;
  sslmode: SslMode;
  /** Absent when TLS is never tried: under sslmode=disable, and on a Unix socket. */
  tls?: ConnectionOptions;
  channelBinding: "disable" | "prefer" | "require";
  options?: string;
  /** Zero waits for ever. */
  connectTimeoutMs: number;
}

const DEFAULT_TIMEOUT_SECONDS = 15;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const KEYWORDS = new Set([
  "host",
  "port",
  "user",
  "password",
  "dbname",
  "options",
  "connect_timeout",
  "channel_binding",
  "sslmode",
  "sslrootcert",
  "sslcert",
  "sslkey",
  "sslpassword",
  "gssencmode",
  // Accepted without effect: each connection chooses these for itself.
  "application_name",
  "fallback_application_name",
  "client_encoding",
  "keepalives",
  "keepalives_idle",
  "keepalives_interval",
  "keepalives_count",
]);

type Keywords = ReadonlyMap<string, string>;

function choice<T extends string>(keywords: Keywords, name: string, allowed: readonly T[]): T | undefined {
  const given = keywords.get(name);
  const chosen = allowed.find((value) => value === given?.trim().toLowerCase());
  if (given !== undefined && !chosen) throw new UsageError(`its ${name} must be one of ${allowed.join(", ")}`);
  return chosen;
}

function integer(keywords: Keywords, name: string): number | undefined {
  const given = keywords.get(name);
  if (given === undefined) return undefined;
  if (!/^-?\d+$/.test(given)) throw new UsageError(`its ${name} must be a whole number`);
  return Number(given);
}

export const isSocketFolder = (host: string): boolean => host.startsWith("/");

function backendOf(keywords: Keywords): Omit<Backend, "setting"> {
  const host = keywords.get("host");
  if (!host) throw new UsageError("it names no host; for a Unix socket, add ?host=/var/run/postgresql");
  const port = integer(keywords, "port") ?? 5432;
  if (port < 1 || port > 65535) throw new UsageError("its port must be between 1 and 65535");
  const user = keywords.get("user") ?? userInfo().username;
  const defaultMode = keywords.get("sslrootcert") === "system" ? "verify-full" : "prefer";
  const sslmode = choice(keywords, "sslmode", SSL_MODES) ?? defaultMode;
  const timeoutSeconds = integer(keywords, "connect_timeout") ?? DEFAULT_TIMEOUT_SECONDS;
  // Belay has no GSSAPI, so a URL that insists on it must not connect without.
  choice(keywords, "gssencmode", ["disable", "prefer"]);
  return {
    host,
    port,
    user,
    password: keywords.get("password") ?? "",
    database: keywords.get("dbname") ?? user,
    sslmode,
    tls: sslmode === "disable" || isSocketFolder(host) ? undefined : backendTls(host, sslmode, keywords),
    channelBinding: choice(keywords, "channel_binding", ["disable", "prefer", "require"]) ?? "prefer",
    options: keywords.get("options"),
    connectTimeoutMs: Math.min(Math.max(timeoutSeconds, 0) * 1000, LONGEST_TIMER_MS),
  };
}

/** Reads the URL alone: PG* variables and ~/.pgpass may well point at the gateway itself. */
export function parseBackendUrl(url: string, settingName: string): Backend {
  try {
    const { command } = splitPasswordCommand(url);
    return { ...backendOf(urlKeywords(url, KEYWORDS)), passwordCommand: command, setting: settingName };
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${settingName} cannot be used: ${error.message}`) : error;
  }
}

/** For messages and logs: `app@db.example.com:5432/shop`. */
export function describeBackend({ user, host, port, database }: Backend): string {
  return `${user}@${hostAndPort(host, port)}/${database}`;
}

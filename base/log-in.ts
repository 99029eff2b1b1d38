import { TLSSocket } from "node:tls";
import pg from "pg";
import type { Backend } from "./backend.ts";
import {
  bindingMissing,
  bySslMode,
  checkServerVersion,
  isLoginRejection,
  passwordMissing,
  ConnectError,
  socketError,
  timedOut,
  TlsNotOffered,
} from "./connect-attempts.ts";
import { messageOf } from "./errors.ts";
import { passwordOf } from "./password-command.ts";
import { SCRAM_PLUS } from "./scram.ts";

/** What a login showed on its way, none of which node-postgres reports. */
interface Seen {
  inTlsHandshake?: boolean;
  bindingOffered?: boolean;
  serverProved?: boolean;
  version?: string;
  keyPid?: number;
}

export interface Login {
  client: pg.Client;
  /** The pid in the cancel key. A proxy may make up its own. */
  keyPid?: number;
  major: number;
}

function watchLogin({ connection }: pg.Client, seen: Seen): void {
  connection.once("sslconnect", () => {
    seen.inTlsHandshake = true;
    connection.stream.once("secureConnect", () => (seen.inTlsHandshake = false));
  });
  connection.once("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    seen.bindingOffered = connection.stream instanceof TLSSocket && mechanisms.includes(SCRAM_PLUS);
  });
  connection.once("authenticationSASLFinal", () => (seen.serverProved = true));
  connection.once("backendKeyData", ({ processID }: { processID: number }) => (seen.keyPid = processID));
  connection.on("parameterStatus", (status: { parameterName: string; parameterValue: string }) => {
    if (status.parameterName === "server_version") seen.version = status.parameterValue;
  });
}

function connectErrorOf(error: unknown, backend: Backend, seen: Seen): ConnectError {
  if (error instanceof pg.DatabaseError) {
    return new ConnectError(error.message, { retry: isLoginRejection(error.code ?? "") });
  }
  // node-postgres gives these no code.
  switch (messageOf(error)) {
    case "The server does not support SSL connections":
      return new TlsNotOffered(backend);
    case "There was an error establishing an SSL connection":
      return new ConnectError("the server does not answer like Postgres");
    case "timeout expired":
      return timedOut(backend);
    default:
      return socketError(error, seen);
  }
}

async function attempt(backend: Backend, applicationName: string, withTls: boolean): Promise<Login> {
  const seen: Seen = {};
  const mustBind = backend.channelBinding === "require";
  // node-postgres fills whatever is empty from PG* variables and ~/.pgpass, so nothing here is left empty.
  const client = new pg.Client({
    host: backend.host,
    port: backend.port,
    user: backend.user,
    database: backend.database,
    password: () => {
      if (mustBind && !seen.bindingOffered) throw bindingMissing();
      if (!backend.password) throw passwordMissing();
      return backend.password;
    },
    application_name: applicationName,
    ssl: withTls && { ...backend.tls },
    sslnegotiation: "postgres",
    enableChannelBinding: withTls && backend.channelBinding !== "disable",
    connectionTimeoutMillis: backend.connectTimeoutMs,
    keepAlive: true,
  });
  setStartupOptions(client, backend.options);
  // A lost connection also fails the running query and every later one, which is where callers hear of it.
  client.on("error", () => {});
  watchLogin(client, seen);
  try {
    await client.connect();
    if (mustBind && !seen.serverProved) throw bindingMissing();
    checkServerVersion(seen.version);
    return { client, keyPid: seen.keyPid, major: Number.parseInt(seen.version ?? "", 10) };
  } catch (error) {
    client.connection.stream.destroy();
    throw connectErrorOf(error, backend, seen);
  }
}

/** Logs in as libpq would, and sends nothing more. */
export async function logIn(backend: Backend, applicationName: string): Promise<Login> {
  const password = await passwordOf(backend);
  return bySslMode(backend, (withTls) => attempt({ ...backend, password }, applicationName, withTls));
}

/** In node-postgres's constructor no value means "none", and PgBouncer refuses even blank options. */
export function setStartupOptions(client: pg.Client, options: string | undefined): void {
  Object.assign(Reflect.get(client, "connectionParameters"), { options });
}

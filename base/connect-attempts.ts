/** What the relay's connections and Belay's own have in common: libpq's retries, and the words for a failure. */

import type { Backend } from "./backend.ts";
import { messageOf } from "./errors.ts";

const OLDEST_POSTGRES = 15;

/** Why one attempt to connect failed. `retry` says that switching TLS on or off could help. */
export class ConnectError extends Error {
  readonly retry: boolean;

  constructor(cause: string, { retry = false } = {}) {
    super(cause);
    this.retry = retry;
  }
}

export class TlsNotOffered extends ConnectError {
  constructor({ sslmode }: Backend) {
    super(`the server does not offer TLS, which sslmode=${sslmode} asks for`, { retry: true });
  }
}

export const timedOut = ({ connectTimeoutMs }: Backend): ConnectError =>
  new ConnectError(`the server did not answer within ${connectTimeoutMs / 1000} s (connect_timeout)`);

export const passwordMissing = (): ConnectError =>
  new ConnectError("the server asks for a password, and the URL has none");

export const bindingMissing = (): ConnectError =>
  new ConnectError("channel_binding=require, but the server did not authenticate with SCRAM bound to TLS");

/** The server turned the login itself down, as pg_hba.conf may do for one transport only. */
export const isLoginRejection = (sqlstate: string): boolean => sqlstate.startsWith("28");

export function checkServerVersion(version: string | undefined): void {
  if (version === undefined) throw new ConnectError("the server did not report its version");
  if (Number.parseInt(version, 10) < OLDEST_POSTGRES) {
    throw new ConnectError(`the server runs Postgres ${version}, and Belay needs ${OLDEST_POSTGRES} or later`);
  }
}

const NETWORK_CAUSES = new Map([
  ["ECONNREFUSED", "the connection was refused; check that Postgres is running on that host and port"],
  ["ENOENT", "there is no Postgres socket for that port in that folder"],
  ["EACCES", "permission to open the socket was denied"],
  ["ENOTFOUND", "the host name is not known"],
  ["EAI_AGAIN", "the host name could not be looked up"],
  ["EHOSTUNREACH", "the host is unreachable"],
  ["ENETUNREACH", "the host's network is unreachable"],
  ["ETIMEDOUT", "the host did not answer"],
  ["ECONNRESET", "the server closed the connection"],
  ["EPIPE", "the server closed the connection"],
]);

export function socketError(error: unknown, { inTlsHandshake = false } = {}): ConnectError {
  if (error instanceof ConnectError) return error;
  const code = error instanceof Error && "code" in error ? String(error.code) : "";
  // Under TLS 1.3 the server's verdict on our certificate comes after the handshake.
  if (inTlsHandshake || code.startsWith("ERR_SSL_")) {
    // OpenSSL's `reason` is its message without the thread id and source line.
    const reason = error instanceof Error && "reason" in error ? String(error.reason) : messageOf(error);
    return new ConnectError(`TLS failed: ${reason}`, { retry: true });
  }
  return new ConnectError(NETWORK_CAUSES.get(code) ?? messageOf(error));
}

/** Runs `attempt` with or without TLS; under `allow` and `prefer`, the other way too if that could help. */
export async function bySslMode<T>(backend: Backend, attempt: (withTls: boolean) => Promise<T>): Promise<T> {
  if (!backend.tls) return attempt(false);
  if (backend.sslmode !== "allow" && backend.sslmode !== "prefer") return attempt(true);
  const tlsFirst = backend.sslmode === "prefer";
  return attempt(tlsFirst).catch((first: unknown) => {
    if (!(first instanceof ConnectError && first.retry)) throw first;
    return attempt(!tlsFirst).catch((second: unknown) => {
      if (second instanceof TlsNotOffered) throw first;
      // Whatever got past the login on the second try is the real cause.
      if (first instanceof TlsNotOffered || !(second instanceof ConnectError) || second.message === first.message) {
        throw second;
      }
      throw new ConnectError(`${first.message}; then, ${tlsFirst ? "without" : "with"} TLS: ${second.message}`);
    });
  });
}

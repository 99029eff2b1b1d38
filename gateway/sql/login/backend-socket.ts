import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { serialize } from "pg-protocol";
import { type Backend, isSocketFolder } from "../../../base/backend.ts";
import { bySslMode, ConnectError, socketError, timedOut, TlsNotOffered } from "../../../base/connect-attempts.ts";
import { Failure } from "../../../base/errors.ts";
import { withIntake } from "../wire/sockets.ts";
import { Inbox } from "./inbox.ts";

const KEEP_ALIVE_MS = 60_000;

function dial({ host, port }: Backend): Socket {
  const address = isSocketFolder(host)
    ? { path: `${host}/.s.PGSQL.${port}` }
    : { host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  return withIntake((onread) => connect({ ...address, onread }));
}

async function serverAgreesToTls(inbox: Inbox, backend: Backend): Promise<boolean> {
  inbox.socket.write(serialize.requestSsl());
  const answer = (await inbox.take(1)).toString("latin1");
  // The text of an error is not shown: before TLS, anyone could have written it.
  if (answer === "E") throw new ConnectError("the server answered the request for TLS with an error");
  if (answer !== "S" && answer !== "N") throw new ConnectError("the server does not answer like Postgres");
  if (inbox.socket.readableLength > 0) throw new ConnectError("the server sent stray bytes after its answer about TLS");
  if (answer === "N" && backend.sslmode !== "prefer") throw new TlsNotOffered(backend);
  return answer === "S";
}

async function attempt<T>(backend: Backend, withTls: boolean, talk: (inbox: Inbox) => Promise<T>): Promise<T> {
  let inbox = new Inbox(dial(backend));
  let inTlsHandshake = false;
  let declinedTls = false;
  const giveUp = () => inbox.socket.destroy(timedOut(backend));
  const timer = backend.connectTimeoutMs > 0 ? setTimeout(giveUp, backend.connectTimeoutMs) : undefined;
  try {
    await once(inbox.socket, "connect");
    declinedTls = withTls && !(await serverAgreesToTls(inbox, backend));
    if (withTls && !declinedTls) {
      inTlsHandshake = true;
      inbox = new Inbox(connectTls({ ...backend.tls, socket: inbox.release() }));
      await once(inbox.socket, "secureConnect");
      inTlsHandshake = false;
    }
    return await talk(inbox);
  } catch (error) {
    inbox.socket.destroy();
    if (error instanceof Failure) throw error;
    const connectError = socketError(error, { inTlsHandshake });
    // This attempt already went on without TLS, so a second would be the same.
    throw declinedTls ? new ConnectError(connectError.message) : connectError;
  } finally {
    clearTimeout(timer);
  }
}

/** Opens a socket as sslmode says and runs `talk` on it, within connect_timeout. A failure closes the socket. */
export function withBackendSocket<T>(backend: Backend, talk: (inbox: Inbox) => Promise<T>): Promise<T> {
  return bySslMode(backend, (withTls) => attempt(backend, withTls, talk));
}

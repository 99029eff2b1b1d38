import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import type { Backend } from "../../../base/backend.ts";
import { checkServerVersion, ConnectError } from "../../../base/connect-attempts.ts";
import { messageOf } from "../../../base/errors.ts";
import { HEADER_BYTES } from "../wire/encode.ts";
import { typeOf } from "../wire/frames.ts";
import { Authenticator } from "./authenticator.ts";
import { withBackendSocket } from "./backend-socket.ts";
import { endPointHash } from "./channel-binding.ts";
import type { Inbox } from "./inbox.ts";
import { failureFromServer, LoginFailure } from "./login-failure.ts";
import { decodeStatus } from "./login-reply.ts";
import { startupMessage } from "./startup-packet.ts";

const MAX_FRAME_BYTES = 1024 * 1024;

export interface BackendSession {
  /** Paused, just after the first ReadyForQuery. */
  socket: Socket;
  /** The messages that the client is owed, from AuthenticationOk to ReadyForQuery. */
  greeting: Buffer[];
  /** The body of BackendKeyData, as a CancelRequest carries it. */
  cancelKey: Buffer;
}

function startupParameters(backend: Backend, given: ReadonlyMap<string, Buffer>): Map<string, Buffer> {
  const parameters = new Map(given);
  parameters.set("user", Buffer.from(backend.user)).set("database", Buffer.from(backend.database));
  if (backend.options) {
    // The last of two settings wins, so the client's can override the URL's.
    parameters.set("options", Buffer.concat([Buffer.from(`${backend.options} `), given.get("options") ?? Buffer.of()]));
  }
  return parameters;
}

function bodyLength(header: Buffer): number {
  const length = header.readUInt32BE(1);
  if (length < 4 || length > MAX_FRAME_BYTES) throw new ConnectError("the server does not answer like Postgres");
  return length - 4;
}

function serverVersion(greeting: Buffer[]): string | undefined {
  const statuses = greeting.filter((frame) => typeOf(frame) === "S").map(decodeStatus);
  return statuses.find(({ parameterName }) => parameterName === "server_version")?.parameterValue;
}

async function logIn(inbox: Inbox, backend: Backend, startup: Buffer): Promise<BackendSession> {
  const { socket } = inbox;
  const certificate = socket instanceof TLSSocket ? socket.getPeerX509Certificate() : undefined;
  const authenticator = new Authenticator(backend, certificate && endPointHash(certificate.raw));
  const greeting: Buffer[] = [];
  socket.write(startup);
  for (let type = ""; type !== "Z";) {
    const frame = await inbox.frame(bodyLength);
    type = typeOf(frame);
    if (type === "E") throw failureFromServer(backend, frame, authenticator.done);
    if (!(authenticator.done ? "SKNZ" : "RN").includes(type)) {
      throw new ConnectError("the server sent a message that has no place in a login");
    }
    const answer = type === "R" ? await authenticator.answer(frame) : undefined;
    if (answer) socket.write(answer);
    if (authenticator.done) greeting.push(frame);
  }
  checkServerVersion(serverVersion(greeting));
  const cancelKey = greeting.find((frame) => typeOf(frame) === "K")?.subarray(HEADER_BYTES) ?? Buffer.of();
  return { socket: inbox.release(), greeting, cancelKey };
}

/** Logs in to Postgres for one client, with that client's start-up parameters. Throws `LoginFailure`. */
export async function connectBackend(
  backend: Backend,
  parameters: ReadonlyMap<string, Buffer>,
): Promise<BackendSession> {
  const startup = startupMessage(startupParameters(backend, parameters));
  try {
    return await withBackendSocket(backend, (inbox) => logIn(inbox, backend, startup));
  } catch (error) {
    throw error instanceof LoginFailure ? error : new LoginFailure(backend, messageOf(error));
  }
}

import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { socketError } from "../../../base/connect-attempts.ts";
import { messageOf } from "../../../base/errors.ts";
import { LIMITS } from "../../../base/limits.ts";
import type { ConnectionLimit } from "../../../base/connection-limit.ts";
import { endPointHash } from "./channel-binding.ts";
import { acceptTls, ALPN_PROTOCOL, TLS_HANDSHAKE_RECORD, type TlsIdentity } from "./client-tls.ts";
import type { FailedLogins } from "./failed-logins.ts";
import { Inbox } from "./inbox.ts";
import { Rejection, violation } from "./rejection.ts";
import { responseBodyLength, scramChallenge, scramOffer } from "./scram-server.ts";
import { decodeOpeningPacket, packetBodyLength, type Startup } from "./startup-packet.ts";

const LINGER_MS = 1000;
const KEEP_ALIVE_MS = 60_000;

export interface AcceptOptions {
  tls?: TlsIdentity;
  verifierFor(user: string): Promise<string | undefined>;
  timeLimitMs?: number;
  connectionLimit?: ConnectionLimit;
  failedLogins?: FailedLogins;
}

export type Arrival =
  /** End `socket` once the cancel is passed on: the client waits for that before it sends its next query. */
  | { kind: "cancel"; key: Buffer; socket: Socket }
  /** `socket` is paused, and is owed AuthenticationOk. `parameters` includes `user` and, if sent, `database`. */
  | { kind: "login"; socket: Socket; user: string; parameters: Map<string, Buffer> }
  | { kind: "closed"; reason: string };

class ClientLogin {
  #inbox: Inbox;
  #inTlsHandshake = false;
  readonly #options: AcceptOptions;

  constructor(socket: Socket, options: AcceptOptions) {
    this.#inbox = new Inbox(socket);
    this.#options = options;
  }

  async receive(): Promise<Arrival> {
    if ((await this.#inbox.peekByte()) === TLS_HANDSHAKE_RECORD) await this.#startDirectTls();
    const asked = new Set<"ssl" | "gss">();
    for (;;) {
      const packet = decodeOpeningPacket(await this.#inbox.take(packetBodyLength(await this.#inbox.take(4))));
      if (packet.kind === "startup") return this.#logIn(packet);
      if (packet.kind === "cancel") return { ...packet, socket: this.#inbox.release().resume() };
      if (asked.has(packet.kind) || this.#inbox.socket instanceof TLSSocket) {
        throw violation("encryption was already negotiated");
      }
      asked.add(packet.kind);
      await this.#answerEncryptionRequest(packet.kind === "ssl" ? this.#options.tls : undefined);
    }
  }

  close(error: unknown): Arrival {
    const socket = this.#inbox.release();
    if (error instanceof Rejection && !this.#inTlsHandshake) {
      // Closing with bytes unread would reset the connection, and the client might never see why.
      socket.end(error.encode()).resume();
      setTimeout(() => socket.destroy(), LINGER_MS).unref();
    } else {
      socket.destroy();
    }
    const reason = messageOf(this.#inTlsHandshake ? socketError(error, { inTlsHandshake: true }) : error);
    const cause = error instanceof Rejection && error.cause ? `: ${messageOf(error.cause)}` : "";
    return { kind: "closed", reason: reason + cause };
  }

  async #answerEncryptionRequest(identity: TlsIdentity | undefined): Promise<void> {
    const { socket } = this.#inbox;
    // Such bytes could be anyone's, and must not be taken for part of the encrypted session.
    if (identity && socket.readableLength > 0) throw violation("received unencrypted data after the SSL request");
    socket.write(identity ? "S" : "N");
    if (identity) await this.#startTls(identity);
  }

  async #startDirectTls(): Promise<void> {
    if (!this.#options.tls) throw violation("the client began with TLS, and the gateway has no certificate");
    const { alpnProtocol } = await this.#startTls(this.#options.tls);
    if (alpnProtocol !== ALPN_PROTOCOL) throw violation(`direct TLS needs the ALPN protocol "${ALPN_PROTOCOL}"`);
  }

  async #startTls(identity: TlsIdentity): Promise<TLSSocket> {
    this.#inTlsHandshake = true;
    const secure = await acceptTls(this.#inbox.release(), identity);
    this.#inTlsHandshake = false;
    this.#inbox = new Inbox(secure);
    return secure;
  }

  async #logIn({ user, parameters, negotiation }: Startup): Promise<Arrival> {
    const { socket } = this.#inbox;
    if (negotiation) socket.write(negotiation);
    const certificate = socket instanceof TLSSocket ? socket.getX509Certificate() : undefined;
    const verifier = await this.#options.verifierFor(user).catch((error: unknown) => {
      throw new Rejection("58000", "the gateway could not look up its logins", { cause: error });
    });
    const login = { user, verifier, binding: certificate && endPointHash(certificate.raw) };
    socket.write(scramOffer(login));
    const { challenge, conclude } = scramChallenge(login, await this.#inbox.frame(responseBodyLength));
    socket.write(challenge);
    const proof = await this.#inbox.frame(responseBodyLength);
    const { failedLogins, connectionLimit } = this.#options;
    const check = () => conclude(proof);
    const conclusion = failedLogins ? await failedLogins.attempt(socket.remoteAddress, user, check) : check();
    if (!socket.writable) throw new Error("the connection was closed during login");
    socket.write(conclusion);
    if (connectionLimit?.take(socket) === false) throw new Rejection("53300", connectionLimit.refusal);
    return { kind: "login", socket: this.#inbox.release(), user, parameters };
  }
}

/** Takes a new connection through encryption and SCRAM. Whatever the client does, it does not throw. */
export async function acceptClient(socket: Socket, options: AcceptOptions): Promise<Arrival> {
  const login = new ClientLogin(socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS), options);
  const limitMs = options.timeLimitMs ?? LIMITS.loginMs;
  let timer: NodeJS.Timeout | undefined;
  const cutShort = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Rejection("57014", `login took longer than ${limitMs / 1000} s`)), limitMs);
    options.connectionLimit?.arrive(socket, () =>
      reject(new Rejection("53300", "too many connections are waiting to log in")),
    );
  });
  try {
    return await Promise.race([login.receive(), cutShort]);
  } catch (error) {
    return login.close(error);
  } finally {
    clearTimeout(timer);
  }
}

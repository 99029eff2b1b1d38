import type { Socket } from "node:net";
import { createServer, type TLSSocket } from "node:tls";

export const ALPN_PROTOCOL = "postgresql";
/** The first byte of a TLS handshake. No start-up packet is long enough to begin with it. */
export const TLS_HANDSHAKE_RECORD = 0x16;

export interface TlsIdentity {
  cert: Buffer;
  key: Buffer;
}

/** Runs the server's half of a TLS handshake on an accepted socket. */
export function acceptTls(socket: Socket, { cert, key }: TlsIdentity): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    // It never listens. A TLSSocket made without a server would not report errors that follow the handshake.
    const server = createServer({ cert, key, ca: [], ALPNProtocols: [ALPN_PROTOCOL] });
    server.once("secureConnection", resolve).on("tlsClientError", reject).emit("connection", socket);
  });
}

import { once } from "node:events";
import { createServer, type ListenOptions, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Either side may finish sending while the other goes on. */
export const BOTH_WAYS = { allowHalfOpen: true, noDelay: true };

export function splice(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    from.on("error", () => to.destroy());
    from.on("close", () => to.end(() => to.destroy()));
    from.pipe(to);
  }
  if (one.destroyed) other.destroy();
}

/** Closing it also ends its connections. */
export async function listening(server: Server, address: ListenOptions): Promise<{ close(): void }> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
  });
  await once(server.listen(address), "listening");
  return {
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** Joins each connection to a new one. */
export function relay(address: ListenOptions, open: () => Socket | Promise<Socket>): Promise<{ close(): void }> {
  const join = async (socket: Socket) => splice(socket, await open());
  return listening(
    createServer(BOTH_WAYS, (socket) => void join(socket).catch(() => socket.destroy())),
    address,
  );
}

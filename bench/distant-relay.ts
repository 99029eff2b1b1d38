import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/**
 * Stands before Postgres and delays every reply. It counts round trips that follow one another, on whichever
 * connections they are made: requests that are on their way together count once.
 */
export async function startDistantRelay(backendUrl: string, delayMs: number) {
  const url = new URL(backendUrl);
  const [host, port] = [url.hostname, Number(url.port)];
  const sockets = new Set<Socket>();
  let trips = 0;

  const listener = createServer({ noDelay: true }, (near) => {
    const far = connect({ host, port, noDelay: true });
    let asked = 0;
    near.on("data", () => (asked = trips + 1)).pipe(far);
    far.on("data", (reply) => {
      const trip = asked;
      setTimeout(() => {
        trips = Math.max(trips, trip);
        near.write(reply);
      }, delayMs);
    });
    far.on("close", () => setTimeout(() => near.end(), delayMs));
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
  });
  await once(listener.listen(0, host), "listening");
  url.port = String((listener.address() as AddressInfo).port);
  return {
    url: url.href,
    trips: () => trips,
    [Symbol.dispose]() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

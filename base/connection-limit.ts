import type { Socket } from "node:net";

/** A TLS socket and the plain one beneath it have the same name. */
const nameOf = ({ remoteAddress, remotePort }: Socket) => `${remoteAddress} ${remotePort}`;

/**
 * Caps one port's connections. Those that have not logged in are counted apart and give way to newcomers, so that
 * strangers who connect and stay silent keep no one out.
 */
export class ConnectionLimit {
  /** By address, oldest first: how to turn each away. */
  readonly #waiting = new Map<string, Map<string, () => void>>();
  #waitingCount = 0;
  readonly #counted = new Set<Socket>();

  constructor(private readonly most: number) {}

  get refusal(): string {
    return `too many connections: this port serves ${this.most} at once (BELAY_MAX_CONNECTIONS)`;
  }

  arrive(socket: Socket, turnAway: () => void = () => socket.destroy()): void {
    if (this.#waitingCount >= this.most) this.#makeRoom();
    const [address, name] = [socket.remoteAddress ?? "", nameOf(socket)];
    const queue = this.#waiting.get(address) ?? new Map<string, () => void>();
    if (!queue.has(name)) this.#waitingCount++;
    this.#waiting.set(address, queue.set(name, turnAway));
    socket.on("close", () => this.#stopWaiting(address, name));
  }

  /** For a connection that has shown good credentials. False if the port is full. */
  take(socket: Socket): boolean {
    if (socket.destroyed || this.#counted.has(socket)) return true;
    if (this.#counted.size >= this.most) return false;
    this.#stopWaiting(socket.remoteAddress ?? "", nameOf(socket));
    this.#counted.add(socket.on("close", () => this.#counted.delete(socket)));
    return true;
  }

  /** The oldest of the address that has the most. */
  #makeRoom(): void {
    const [address, queue] = [...this.#waiting].reduce((most, next) => (next[1].size > most[1].size ? next : most));
    const [oldest] = queue;
    if (!oldest) return;
    this.#stopWaiting(address, oldest[0]);
    oldest[1]();
  }

  #stopWaiting(address: string, name: string): void {
    const queue = this.#waiting.get(address);
    if (queue?.delete(name)) this.#waitingCount--;
    if (queue?.size === 0) this.#waiting.delete(address);
  }
}

import type { Socket } from "node:net";
import { kept, writerTo } from "./sockets.ts";

const LARGEST_COPIED = 16 * 1024;
const MOST_WITHHELD = 8 * 2 ** 20;

/** Gathers what one turn of work has for a socket into one write. What is only lent to it must be flushed at once. */
export class Outbox {
  #parts: Buffer[] = [];
  #bytes = 0;
  #partsKept = 0;
  #scheduled = false;
  withholding = false;
  readonly #write: (bytes: Buffer) => void;

  /** `onFull` is called when the socket has more than it can take for now. */
  constructor(
    private readonly socket: Socket,
    private readonly onFull: () => void,
  ) {
    this.#write = writerTo(socket);
  }

  /** Some of what was added has yet to reach the kernel. */
  get holdsBytes(): boolean {
    return this.#bytes > 0 || this.socket.writableLength > 0;
  }

  add(bytes: Buffer): void {
    this.#parts.push(bytes);
    this.#bytes += bytes.length;
  }

  /** For callers that do not know whether more will follow in this turn. */
  flushSoon(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    process.nextTick(() => {
      this.#scheduled = false;
      this.flush();
    });
  }

  /** Keeps back what is added from now on, until it is released or grows too large. */
  withhold(): void {
    this.flush();
    this.withholding = true;
  }

  release(): void {
    this.withholding = false;
    this.flushSoon();
  }

  /** Drops what was withheld. False if it has gone out already. */
  takeBack(): boolean {
    if (!this.withholding) return false;
    this.#parts = [];
    this.#bytes = this.#partsKept = 0;
    this.withholding = false;
    return true;
  }

  /** Sends a message ahead of what is withheld. */
  overtake(frame: Buffer): void {
    if (this.socket.writable) this.socket.write(frame);
  }

  flush(): void {
    if (this.withholding && this.#bytes < MOST_WITHHELD) return this.#keepParts();
    this.withholding = false;
    const parts = this.#parts;
    const bytes = this.#bytes;
    if (bytes === 0) return;
    this.#parts = [];
    this.#bytes = this.#partsKept = 0;
    if (!this.socket.writable) return;
    if (parts.length === 1 && parts[0]) this.#write(parts[0]);
    else if (bytes <= LARGEST_COPIED) this.#write(Buffer.concat(parts, bytes));
    else this.#writeApart(parts);
    if (this.socket.writableNeedDrain) this.onFull();
  }

  /** Small parts that are neighbours go together, and a large one is never copied. */
  #writeApart(parts: Buffer[]): void {
    let from = 0;
    for (const [index, part] of parts.entries()) {
      if (part.length <= LARGEST_COPIED) continue;
      if (index > from) this.#write(Buffer.concat(parts.slice(from, index)));
      this.#write(part);
      from = index + 1;
    }
    if (from < parts.length) this.#write(Buffer.concat(parts.slice(from)));
  }

  #keepParts(): void {
    const fresh = this.#parts.splice(this.#partsKept);
    for (const part of fresh) this.#parts.push(kept(part));
    this.#partsKept = this.#parts.length;
  }
}

import type { Socket } from "node:net";
import { HEADER_BYTES } from "../wire/encode.ts";

/** Takes exact numbers of bytes from a socket, and leaves the rest in it for whoever reads next. */
export class Inbox {
  readonly socket: Socket;
  #wake = () => {};
  readonly #notify = () => this.#wake();

  constructor(socket: Socket) {
    this.socket = socket;
    // The error listener outlives the inbox: the socket may break before its next owner has attached one.
    socket.on("error", () => {});
    socket.on("readable", this.#notify).on("end", this.#notify).on("close", this.#notify);
  }

  async take(length: number): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (let missing = length; missing > 0;) {
      const part: unknown = this.socket.read(Math.min(missing, this.socket.readableLength));
      if (Buffer.isBuffer(part)) {
        parts.push(part);
        missing -= part.length;
      } else if (this.socket.destroyed || this.socket.readableEnded) {
        throw this.socket.errored ?? new Error("the connection was closed during login");
      } else {
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    }
    return Buffer.concat(parts);
  }

  async peekByte(): Promise<number> {
    const byte = await this.take(1);
    this.socket.unshift(byte);
    return byte.readUInt8();
  }

  /** One whole message. `bodyLength` sees the header first, and throws to refuse the body unread. */
  async frame(bodyLength: (header: Buffer) => number): Promise<Buffer> {
    const header = await this.take(HEADER_BYTES);
    return Buffer.concat([header, await this.take(bodyLength(header))]);
  }

  /** Hands the socket on, paused. */
  release(): Socket {
    return this.socket.off("readable", this.#notify).off("end", this.#notify).off("close", this.#notify).pause();
  }
}

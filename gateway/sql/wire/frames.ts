// pg-protocol cannot frame for the relay: it parses no client messages, and it decodes every row.
import { LIMITS } from "../../../base/limits.ts";
import { HEADER_BYTES } from "./encode.ts";
import { LARGE_BYTES, statementMemory } from "./statement-memory.ts";

export class FramingError extends Error {}

/** Postgres's own limits: nearly 1 GB for a message that carries a query or data, 10,000 bytes for the rest. */
const LARGE = 2 ** 30 - 2;
const SMALL = 10_000;
const FRONTEND_LIMITS = new Map([
  ...["Q", "P", "B", "F", "d"].map((type): [number, number] => [type.charCodeAt(0), LARGE]),
  ...["E", "D", "C", "S", "H", "X", "c", "f"].map((type): [number, number] => [type.charCodeAt(0), SMALL]),
]);

const DATA_ROW = "D".charCodeAt(0);
const COPY_DATA = "d".charCodeAt(0);

export const typeOf = (frame: Buffer): string => String.fromCharCode(frame[0] ?? 0);

/** The start of a frame that has not all arrived. It is joined once, however many reads it takes. */
class Remainder {
  #chunks: Buffer[] = [];
  #missing = 0;

  get isEmpty(): boolean {
    return this.#chunks.length === 0;
  }

  keep(start: Buffer, wholeLength: number): void {
    if (start.length === 0) return;
    this.#chunks = [start];
    this.#missing = wholeLength - start.length;
  }

  /** Undefined while more is needed. */
  join(chunk: Buffer): Buffer | undefined {
    if (this.#chunks.length === 0) return chunk;
    this.#chunks.push(chunk);
    this.#missing -= chunk.length;
    return this.#missing > 0 ? undefined : Buffer.concat(this.#chunks.splice(0));
  }
}

/** A large message of the client's. It is copied into place as it arrives, or let go by if there is no room for it. */
class LargeFrame {
  readonly frame: Buffer;
  #arrived = 0;

  constructor(
    header: Buffer,
    private readonly length: number,
  ) {
    this.frame = statementMemory.allocate(length) ?? Buffer.from(header);
  }

  /** What follows the message in the chunk. Undefined while more is needed. */
  fill(chunk: Buffer): Buffer | undefined {
    const missing = this.length - this.#arrived;
    if (this.frame.length === this.length) chunk.copy(this.frame, this.#arrived);
    this.#arrived += chunk.length;
    return chunk.length < missing ? undefined : chunk.subarray(missing);
  }
}

/** Only the header is left of a message that there was no room for. */
export const wasDropped = (frame: Buffer): boolean => frame.length === HEADER_BYTES && frame.readInt32BE(1) > 4;

/** Cuts the client's bytes into whole messages, by their length fields alone. */
export class ClientFrames {
  readonly #remainder = new Remainder();
  #large: LargeFrame | undefined;

  constructor(private readonly mostBytes = LIMITS.messageBytes) {}

  get midMessage(): boolean {
    return !this.#remainder.isEmpty || this.#large !== undefined;
  }

  /** Whether the chunk begins a message, and none in it can be over the limit. */
  startsWith(chunk: Buffer): boolean {
    return !this.midMessage && chunk.length <= this.mostBytes;
  }

  push(chunk: Buffer, frames: Buffer[]): void {
    const bytes = this.#large ? this.#large.fill(chunk) : this.#remainder.join(chunk);
    if (!bytes) return;
    if (this.#large) frames.push(this.#large.frame);
    this.#large = undefined;
    let at = 0;
    let size = HEADER_BYTES;
    while (bytes.length - at >= HEADER_BYTES) {
      const limit = FRONTEND_LIMITS.get(bytes[at] ?? 0);
      const length = bytes.readInt32BE(at + 1);
      if (limit === undefined) throw new FramingError(`invalid frontend message type ${bytes[at]}`);
      if (length < 4 || length > limit)
        throw new FramingError(`invalid message length ${length}; the limit is ${limit}`);
      if (length > this.mostBytes)
        throw new FramingError(
          `a message of ${length} bytes is over the limit of ${this.mostBytes} (BELAY_MAX_MESSAGE_BYTES)`,
        );
      if (length > LARGE_BYTES) {
        this.#large = new LargeFrame(bytes.subarray(at, at + HEADER_BYTES), 1 + length);
        return this.push(bytes.subarray(at), frames);
      }
      if (at + 1 + length > bytes.length) {
        size = 1 + length;
        break;
      }
      frames.push(bytes.subarray(at, (at += 1 + length)));
    }
    if (at < bytes.length) this.#remainder.keep(bytes.subarray(at), size);
  }
}

export interface ServerSink {
  /** Whether rows may go to the client without being looked at. */
  streamsRows(): boolean;
  /** Notes a reply that goes to the client unread, if this is one. That saves cutting it out of its buffer. */
  passes(type: string, firstByte: number | undefined): boolean;
  /** What the client gets in the frame's place: itself, another frame, or nothing. */
  route(frame: Buffer): Buffer | undefined;
  forward(bytes: Buffer): void;
}

/**
 * Walks the server's bytes. Rows pass as they arrive, however large, and untouched stretches are never copied. Only
 * `forward` is given the chunk's own memory, which may be read into again.
 */
export class ServerFrames {
  readonly #remainder = new Remainder();
  #rowBytesLeft = 0;

  constructor(private readonly sink: ServerSink) {}

  /** Nothing else can be sent to the client in the middle of a row. */
  get midRow(): boolean {
    return this.#rowBytesLeft > 0;
  }

  push(chunk: Buffer): void {
    const bytes = this.#remainder.join(this.#remainder.isEmpty ? chunk : Buffer.from(chunk));
    if (!bytes) return;
    let from = 0;
    let at = this.#rowBytesLeft;
    let size = HEADER_BYTES;
    while (bytes.length - at >= HEADER_BYTES) {
      const end = at + 1 + bytes.readUInt32BE(at + 1);
      if (end < at + HEADER_BYTES) throw new FramingError("the server sent a message with an invalid length");
      const isRow = bytes[at] === DATA_ROW || bytes[at] === COPY_DATA;
      if (!isRow || !this.sink.streamsRows()) {
        if (end > bytes.length) {
          size = end - at;
          break;
        }
        const passes = this.sink.passes(String.fromCharCode(bytes[at] ?? 0), bytes[at + HEADER_BYTES]);
        const frame = passes ? undefined : Buffer.from(bytes.subarray(at, end));
        const routed = frame && this.sink.route(frame);
        if (routed !== frame) {
          if (at > from) this.sink.forward(bytes.subarray(from, at));
          if (routed) this.sink.forward(routed);
          from = end;
        }
      }
      at = end;
    }
    this.#rowBytesLeft = Math.max(0, at - bytes.length);
    if (at > from) this.sink.forward(from === 0 && at >= bytes.length ? bytes : bytes.subarray(from, at));
    if (at < bytes.length) this.#remainder.keep(Buffer.from(bytes.subarray(at)), size);
  }
}

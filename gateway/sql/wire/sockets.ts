import { writeSync } from "node:fs";
import { type OnReadOpts, Socket } from "node:net";

/** Takes bytes that are only lent to it, unless it passes them through `kept`. */
type Reader = (bytes: Buffer) => void;

/** Node gives no other way to a socket's descriptor. It is negative on Windows, and the handle is gone once closed. */
type WithHandle = Socket & { _handle: { fd: number } | null };

const shared = Buffer.allocUnsafeSlow(16 * 1024);
const STREAMING_BYTES = 256 * 1024;
const intakes = new WeakMap<Socket, Intake>();

/** Large buffers that nothing refers to. Relaying makes so little garbage that the collector would let them pile up. */
const spares: Buffer[] = [];
const MOST_SPARES = 8;

function giveBack(buffer: Buffer): void {
  if (spares.length < MOST_SPARES) spares.push(buffer);
}

/** The first bytes of `shared`, for each of the most usual lengths. */
const views = Array.from({ length: 512 }, (_, length) => shared.subarray(0, length));

/** The bytes, in memory that no later read will go into. */
export const kept = (bytes: Buffer): Buffer => (bytes.buffer === shared.buffer ? Buffer.from(bytes) : bytes);

/**
 * Node would allocate for every read. Here short messages land in one buffer that all sockets share. A socket that
 * fills it gets a large one of its own, for as long as its reads stay large.
 */
class Intake implements OnReadOpts {
  reader: Reader | undefined;
  isStillUsed = (): boolean => true;
  socket: Socket | undefined;
  #next: Buffer = shared;
  /** The large buffer of the last read, if that was still in use. */
  #setAside: Buffer | undefined;

  readonly buffer = (): Buffer => this.#next;

  readonly callback = (length: number): boolean => {
    const into = this.#next;
    const bytes = (into === shared && views[length]) || into.subarray(0, length);
    if (this.#setAside && !this.isStillUsed()) giveBack(this.#setAside);
    this.#setAside = undefined;
    this.reader?.(bytes);
    if (into !== shared && this.isStillUsed()) this.#setAside = into;
    else if (into !== shared) giveBack(into);
    this.#next = length < shared.length / 2 ? shared : (spares.pop() ?? Buffer.allocUnsafeSlow(STREAMING_BYTES));
    return this.reader !== undefined || this.socket?.push(kept(bytes)) === true;
  };
}

/** Until `readFrom` is called, the socket is an ordinary stream. */
export function withIntake(open: (onread: OnReadOpts) => Socket): Socket {
  const intake = new Intake();
  intakes.set((intake.socket = open(intake)), intake);
  return intake.socket;
}

/** A server cannot give `onread` to the sockets that it accepts, so the connection moves, still paused, to a new one. */
export function adopt(accepted: Socket): Socket {
  const { _handle: handle } = accepted as WithHandle;
  (accepted as WithHandle)._handle = null;
  const socket = withIntake((onread) => new Socket({ handle, onread } as object));
  return socket.on("close", () => accepted.destroy());
}

/** `isStillUsed` tells whether anything refers to any long read so far. If not, their memory is read into again. */
export function readFrom(socket: Socket, reader: Reader, isStillUsed = (): boolean => true): void {
  const intake = intakes.get(socket);
  const early: unknown = socket.read();
  if (intake) Object.assign(intake, { reader, isStillUsed });
  else socket.on("data", reader);
  socket.resume();
  if (Buffer.isBuffer(early)) reader(early);
}

/** Hands a short message straight to the kernel where it can, which spares the stream's bookkeeping. */
export function writerTo(socket: Socket): (bytes: Buffer) => void {
  // A TLS socket has no intake, and its descriptor takes only ciphertext.
  if (!intakes.has(socket)) return (bytes) => void socket.write(kept(bytes));
  return (bytes) => {
    const fd = (socket as WithHandle)._handle?.fd ?? -1;
    let written = 0;
    try {
      if (fd >= 0 && bytes.length < shared.length && socket.writableLength === 0) written = writeSync(fd, bytes);
    } catch {
      // The stream waits for a socket that is full, and reports one that is broken.
    }
    if (written < bytes.length) socket.write(kept(bytes.subarray(written)));
  };
}

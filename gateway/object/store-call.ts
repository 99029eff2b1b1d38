import type { ClientRequest, IncomingHttpHeaders, IncomingMessage } from "node:http";
import { TLSSocket } from "node:tls";
import { retireIfRefused } from "../../capture/s3/connections.ts";
import { S3Error, type StoreReply } from "./exchange.ts";
import { pour, pump } from "./pump.ts";
import type { Upstream } from "./upstream.ts";

const MAX_TEXT_BYTES = 64 * 2 ** 20;

const silence = (timeoutMs: number) =>
  new S3Error(504, "GatewayTimeout", `belay: the store was silent for ${timeoutMs / 1000} seconds`);
const breakage = () => new S3Error(502, "BadGateway", "belay: the connection to the store failed");

export class Reply implements StoreReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly rawHeaders: string[];
  #whole: Promise<Buffer> | undefined;

  constructor(
    private readonly message: IncomingMessage,
    private readonly timeoutMs: number,
  ) {
    this.status = message.statusCode ?? 502;
    this.headers = message.headers;
    this.rawHeaders = message.rawHeaders;
  }

  get isRead(): boolean {
    return this.#whole !== undefined;
  }

  bytes(): Promise<Buffer> {
    return (this.#whole ??= this.#readWhole());
  }

  async text(): Promise<string> {
    return (await this.bytes()).toString();
  }

  stream(take: (bytes: Buffer) => Promise<void> | undefined, signal?: AbortSignal): Promise<void> {
    const idleMs = this.timeoutMs;
    return pump(this.message, take, { idleMs, silent: () => silence(idleMs), broken: breakage, signal });
  }

  async #readWhole(): Promise<Buffer> {
    const pieces: Buffer[] = [];
    let size = 0;
    await this.stream((bytes) => {
      size += bytes.length;
      if (size > MAX_TEXT_BYTES) throw new S3Error(502, "BadGateway", "belay: the store's answer is too long");
      pieces.push(bytes);
    });
    return Buffer.concat(pieces);
  }
}

/** One request on one connection to the store. Only a wait for the store counts against its time. */
export class StoreCall {
  /** Settles when nothing more should be written: the store has answered, or the call has failed. */
  readonly over: Promise<Reply>;
  isOver = false;
  /** The store had closed a kept-alive connection. */
  wasStale = false;
  #fail: (error: unknown) => void = () => {};

  constructor(
    private readonly request: ClientRequest,
    private readonly upstream: Upstream,
  ) {
    this.over = new Promise<Reply>((resolve, reject) => {
      this.#fail = (error) => {
        this.isOver = true;
        reject(error);
      };
      request.on("response", (message) => {
        this.isOver = true;
        retireIfRefused(request, message.statusCode);
        resolve(new Reply(message, upstream.timeoutMs));
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        if (this.isOver) return;
        this.wasStale = request.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        upstream.log[this.wasStale ? "debug" : "warn"](`A request to the store failed: ${error.message || error.code}`);
        this.#fail(breakage());
      });
    });
    this.over.catch(() => {});
  }

  /** Until this resolves, no byte has left. */
  connected(): Promise<void> {
    const connecting = new Promise<void>((resolve) =>
      this.request.once("socket", (socket) => {
        if (this.request.reusedSocket) resolve();
        else socket.once(socket instanceof TLSSocket ? "secureConnect" : "connect", resolve);
      }),
    );
    return this.#patiently(Promise.race([connecting, this.over.then(() => {})]));
  }

  /** Returns a promise when the store has fallen behind. */
  write(pieces: Buffer[], read?: Buffer): Promise<void> | undefined {
    if (this.isOver) return undefined;
    const drained = pour(this.request, pieces, read);
    return drained && this.#patiently(Promise.race([drained, this.over.then(() => {})]));
  }

  end(pieces: Buffer[]): Promise<Reply> {
    for (const piece of pieces) if (piece.length > 0) this.request.write(piece);
    this.request.end();
    return this.#patiently(this.over);
  }

  /** Drops the connection, unless the call ran to its end and left it fit for another. */
  close(reason?: unknown): void {
    if (!this.isOver) this.#fail(reason ?? breakage());
    this.request.destroy();
  }

  async #patiently<T>(waiting: Promise<T>): Promise<T> {
    const { timeoutMs } = this.upstream;
    const timer = setTimeout(() => this.close(silence(timeoutMs)), timeoutMs);
    try {
      return await waiting;
    } finally {
      clearTimeout(timer);
    }
  }
}

import type { Readable } from "node:stream";
import { ChunkEncoder } from "./aws-chunked.ts";
import { base64Length } from "./checksums.ts";
import { type Delivery, type Exchange, type ObjectRequest, S3Error } from "./exchange.ts";
import { type Payload, UNSIGNED_CHUNKS } from "./payload.ts";
import { clientPatience, pump } from "./pump.ts";
import { isUpload } from "./request.ts";
import { UNSIGNED } from "./sigv4.ts";
import { type Reply, StoreCall } from "./store-call.ts";
import type { Upstream } from "./upstream.ts";

interface Parts {
  request: ObjectRequest;
  payload: Payload;
  /** Called once, when the body is wanted. */
  openBody(): Readable;
  upstream: Upstream;
  signal: AbortSignal;
}

type BeforeEnd = (() => Promise<void>) | undefined;

/** An upload up to this size is verified before the store hears of it. */
const SMALL_BYTES = 2 ** 16;
/** The limit of any other body, and of an upload that does not say its size. */
const MAX_WHOLE_BYTES = 8 * 2 ** 20;
const HELD_BYTES = 4096;
/** Amazon gives up on an upload after 20 seconds of silence, and a capture can take longer. */
const TRICKLE_MS = 5000;

/** The proxy's side of an exchange: it reads the client's body, and sends the request on. */
export class ProxiedRequest implements Exchange {
  readonly request: ObjectRequest;
  readonly signal: AbortSignal;
  readonly delivery: Delivery;
  readonly warnings: string[] = [];
  replacement: string | undefined;
  #whole: Promise<Buffer> | undefined;
  #sent: Promise<Reply> | undefined;
  #call: StoreCall | undefined;

  constructor(private readonly parts: Parts) {
    this.request = parts.request;
    this.signal = parts.signal;
    this.delivery = { complete: false, digests: parts.payload.digests };
  }

  body(maxBytes: number): Promise<Buffer> {
    if (this.#sent && !this.#whole) return Promise.reject(new Error("the body has been streamed to the store"));
    return (this.#whole ??= this.#readWhole(maxBytes));
  }

  send({ beforeEnd }: { beforeEnd?: BeforeEnd } = {}): Promise<Reply> {
    if (this.#sent) return Promise.reject(new Error("the request has been sent already"));
    const { size = 0 } = this.request;
    const streams = !this.#whole && size > SMALL_BYTES && isUpload(this.request);
    const sending = streams ? this.#stream(size, beforeEnd) : this.#sendWhole(beforeEnd);
    return (this.#sent = sending.catch((error: unknown) => {
      this.close();
      throw error;
    }));
  }

  /** The store's reply, once the guard has let it through. */
  reply(): Promise<Reply> {
    return this.#sent ?? Promise.reject(new Error("the guard let a request through without sending it"));
  }

  replaceBody(text: string): void {
    this.replacement = text;
  }

  warn(text: string): void {
    this.warnings.push(text);
  }

  close(): void {
    this.#call?.close();
  }

  async #read(take: (pieces: Buffer[], read: Buffer) => Promise<void> | undefined): Promise<void> {
    const { payload, signal } = this.parts;
    signal.throwIfAborted();
    const body = this.parts.openBody();
    if (payload.terms.chunks || payload.terms.size !== 0)
      await pump(body, (bytes) => take(payload.push(bytes), bytes), { ...clientPatience, signal });
    await payload.end();
  }

  async #readWhole(maxBytes: number): Promise<Buffer> {
    const tooLong = () =>
      this.request.size === undefined && isUpload(this.request)
        ? new S3Error(411, "MissingContentLength", `belay: an upload of over ${maxBytes} bytes must say its length`)
        : new S3Error(400, "MaxMessageLengthExceeded", `belay: this request's body can have at most ${maxBytes} bytes`);
    if ((this.request.size ?? 0) > maxBytes) throw tooLong();
    const kept: Buffer[] = [];
    let size = 0;
    await this.#read((pieces) => {
      // Joined at once, since each tiny chunk would keep the whole read that it came in.
      const data = Buffer.concat(pieces);
      size += data.length;
      if (size > maxBytes) throw tooLong();
      if (data.length > 0) kept.push(data);
    });
    return Buffer.concat(kept);
  }

  /** A checksum that came as a trailer goes on as one. Chunks' signatures are the client's, and are left behind. */
  async #prepare(size: number) {
    const { request, payload, upstream } = this.parts;
    const { hash = UNSIGNED, trailer } = payload.terms;
    if (!trailer) return { open: await upstream.prepare(request, { "x-amz-content-sha256": hash }, size) };
    const encoder = new ChunkEncoder(size, trailer.header);
    const framing = {
      "content-encoding": [request.headers["content-encoding"], "aws-chunked"].filter(Boolean).join(","),
      "x-amz-content-sha256": UNSIGNED_CHUNKS,
      "x-amz-decoded-content-length": String(size),
      "x-amz-trailer": trailer.header,
    };
    return { encoder, open: await upstream.prepare(request, framing, encoder.length(base64Length(trailer.algorithm))) };
  }

  #ending(data: Buffer, encoder: ChunkEncoder | undefined): Buffer[] {
    return encoder ? [...encoder.push(data), encoder.end(this.parts.payload.trailerValue)] : [data];
  }

  async #sendWhole(beforeEnd: BeforeEnd): Promise<Reply> {
    const data = await (this.#whole ??= this.#readWhole(MAX_WHOLE_BYTES));
    await beforeEnd?.();
    const { open, encoder } = await this.#prepare(data.length);
    const pieces = this.#ending(data, encoder);
    const attempt = async (connection: "pooled" | "fresh") => {
      const call = (this.#call = new StoreCall(open(connection), this.parts.upstream));
      await call.connected();
      this.signal.throwIfAborted();
      this.delivery.complete = true;
      return call.end(pieces);
    };
    return attempt("pooled").catch((error: unknown) => {
      if (this.#call?.wasStale && ["GET", "HEAD"].includes(this.request.method)) return attempt("fresh");
      throw error;
    });
  }

  async #stream(size: number, beforeEnd: BeforeEnd): Promise<Reply> {
    const { open, encoder } = await this.#prepare(size);
    const call = (this.#call = new StoreCall(open("pooled"), this.parts.upstream));
    await call.connected();
    const framed = (data: Buffer) => encoder?.push(data) ?? [data];

    // A store may act on the payload's last byte without waiting for a trailer, so it is payload that is held back.
    let held = Buffer.alloc(0);
    let free = size - HELD_BYTES;
    const answered = new Error("the store answered before the end of the upload");
    const reading = this.#read((pieces, read) => {
      if (call.isOver) throw answered;
      const gated = pieces.flatMap((piece) => {
        const part = piece.length > free ? piece.subarray(0, free) : piece;
        if (part !== piece) held = Buffer.concat([held, piece.subarray(free)]);
        free -= part.length;
        return part.length > 0 ? framed(part) : [];
      });
      return call.write(gated, read);
    });
    await Promise.race([reading, call.over]);

    if (beforeEnd && !call.isOver) {
      const trickle = setInterval(() => {
        if (held.length === 1) return;
        call.write(framed(held.subarray(0, 1)))?.catch(() => {});
        held = held.subarray(1);
      }, TRICKLE_MS);
      await beforeEnd().finally(() => clearInterval(trickle));
    }
    if (call.isOver) {
      const early = await call.over;
      // No store should accept an upload that it has not seen the end of. If one does, it has taken effect.
      this.delivery.complete = early.status < 300;
      return early;
    }
    this.signal.throwIfAborted();
    this.delivery.complete = true;
    return call.end(this.#ending(held, encoder));
  }
}

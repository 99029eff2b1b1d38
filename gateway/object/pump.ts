import type { OutgoingMessage } from "node:http";
import type { Readable } from "node:stream";
import { MessageChannel } from "node:worker_threads";
import { S3Error } from "./exchange.ts";

interface Patience {
  /** How long the source may stay silent while it is being read. */
  idleMs: number;
  silent: () => Error;
  broken: () => Error;
  signal?: AbortSignal;
}

export const clientLeft = (): S3Error => new S3Error(400, "IncompleteBody", "belay: the client closed the connection");

export const clientPatience: Patience = {
  idleMs: 60e3,
  silent: () => new S3Error(400, "RequestTimeout", "belay: no more of the body arrived for a minute"),
  broken: clientLeft,
};

/** Hands a body to `take`, and waits whenever that returns a promise. After a failure the rest is left unread. */
export function pump(
  source: Readable,
  take: (bytes: Buffer) => Promise<void> | undefined,
  { idleMs, silent, broken, signal }: Patience,
): Promise<void> {
  return new Promise((resolve, reject) => {
    let settled = false;
    const timer = setTimeout(() => source.isPaused() || settle(silent()), idleMs);
    const onEnd = () => settle();
    const onClose = () => settle(broken());
    const onAbort = () => settle(signal?.reason);

    function settle(error?: unknown): void {
      if (settled) return;
      settled = true;
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
      source.off("data", onData).off("end", onEnd).off("close", onClose).pause();
      if (error) reject(error);
      else resolve();
    }

    function goOn(): void {
      if (settled) return;
      timer.refresh();
      source.resume();
    }

    function onData(bytes: Buffer): void {
      try {
        timer.refresh();
        const taken = take(bytes);
        if (!taken) return;
        source.pause();
        taken.then(goOn, settle);
      } catch (error) {
        settle(error);
      }
    }

    if (signal?.aborted) return onAbort();
    if (source.destroyed) return onClose();
    signal?.addEventListener("abort", onAbort);
    source.on("data", onData).on("end", onEnd).on("close", onClose);
  });
}

/** Node's own mark is below the size of one read, which would stop the source at every piece. */
const BACKLOG_BYTES = 2 ** 20;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Memory that is transferred to a closed port is freed at once. Left to the collector, it costs a third of the time. */
function free({ buffer, length }: Buffer): void {
  if (buffer instanceof ArrayBuffer && buffer.byteLength === length) nowhere.postMessage(null, [buffer]);
}

/**
 * Writes pieces of `read`, which nothing may use afterwards. Returns a promise when the sink has fallen behind. A sink
 * that closes never drains, so the caller must watch for that.
 */
export function pour(sink: OutgoingMessage, pieces: Buffer[], read?: Buffer): Promise<void> | undefined {
  const written = (error?: Error | null) => {
    if (read && !error) free(read);
  };
  for (const [at, piece] of pieces.entries()) sink.write(piece, at === pieces.length - 1 ? written : undefined);
  return sink.writableLength < BACKLOG_BYTES ? undefined : new Promise((resolve) => sink.once("drain", resolve));
}

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Statement } from "./split.ts";
import type { Dialect } from "./types.ts";

/** WebAssembly memory never shrinks, so the only way to give it back is to end the thread. */
const IDLE_MILLISECONDS = 5000;

/** Node 20 cannot run TypeScript in a worker, so the source uses the built copy. */
const SCRIPT = new URL(
  import.meta.url.endsWith(".ts") ? "../../../dist/gateway/sql/classify/worker.js" : "worker.js",
  import.meta.url,
);

let worker: Worker | undefined;
let idle: NodeJS.Timeout | undefined;
let queue: Promise<unknown> = Promise.resolve();

function release(): void {
  void worker?.terminate();
  worker = undefined;
}

function start(): Worker {
  const started = new Worker(SCRIPT);
  const forget = () => {
    if (worker === started) worker = undefined;
  };
  return started.on("error", forget).on("exit", forget);
}

/** The bytes must have their memory to themselves, since the thread takes it over. Call it `inBackground`. */
export async function splitInWorker(bytes: Buffer, dialect: Dialect): Promise<Statement[]> {
  clearTimeout(idle);
  const current = (worker ??= start());
  const finished = new AbortController();
  const died = once(current, "exit", finished).then(() => Promise.reject(new Error("the parser's thread ended")));
  try {
    current.ref();
    current.postMessage({ bytes, dialect }, [bytes.buffer as ArrayBuffer]);
    const [statements] = await Promise.race([once(current, "message", finished), died]);
    current.unref();
    idle = setTimeout(release, IDLE_MILLISECONDS).unref();
    return statements;
  } catch (error) {
    release();
    throw error;
  } finally {
    finished.abort();
  }
}

/** One query at a time, so that a query that kills the thread takes no other with it. */
export function inBackground<Result>(parse: () => Promise<Result>): Promise<Result> {
  const result = queue.then(parse);
  queue = result.then(
    () => undefined,
    () => undefined,
  );
  return result;
}

import { parentPort } from "node:worker_threads";
import { loadModule } from "libpg-query";
import { split } from "./split.ts";
import type { Dialect } from "./types.ts";

await loadModule();

// A syntax error ends the thread, and so reaches the caller.
parentPort?.on("message", ({ bytes, dialect }: { bytes: Uint8Array; dialect: Dialect }) => {
  parentPort?.postMessage(split(Buffer.from(bytes.buffer), dialect), []);
});

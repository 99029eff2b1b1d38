import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Signals } from "../storage.ts";
import type { Pool } from "./pool.ts";
import { Session } from "./session.ts";

const CHANNEL = "belay_ledger";
const RETRY_MS = 500;
/** A connection that only listens would never notice that its server has vanished. */
const PROBE_MS = 5000;

/** LISTEN and NOTIFY. The connection is opened for the first listener, and again whenever it is lost. */
export function postgresSignals(pool: Pool): Signals & { close(): Promise<void> } {
  const listeners = new Set<(signal: string) => void>();
  const closing = new AbortController();
  let session: Session | undefined;
  let isStarted = false;

  async function listenUntilLost(): Promise<void> {
    session = await Session.open(pool.backend);
    session.client.on("notification", ({ payload = "" }) => listeners.forEach((listener) => listener(payload)));
    const lost = new AbortController();
    void once(session.client, "end")
      .catch(() => {})
      .then(() => lost.abort());
    while (!closing.signal.aborted) {
      await session.run(`listen ${CHANNEL}`, [], PROBE_MS);
      await sleep(PROBE_MS, undefined, { signal: lost.signal, ref: false });
    }
  }

  async function keepListening(): Promise<void> {
    while (!closing.signal.aborted) {
      // The polls report an outage.
      await listenUntilLost().catch(() => {});
      await session?.close();
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }

  return {
    async send(signal) {
      await pool.use("reader", (sender) => sender.run("select pg_notify($1, $2)", [CHANNEL, signal]));
    },
    listen(listener) {
      if (!isStarted) void keepListening();
      isStarted = true;
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    async close() {
      closing.abort();
      await session?.close();
    },
  };
}

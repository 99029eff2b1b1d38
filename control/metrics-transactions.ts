import { Counter, type Registry } from "prom-client";
import { furtherName, MAIN_DATABASE } from "../base/database-settings.ts";
import type { PreparedTransaction } from "../capture/postgres/sessions/open-transactions.ts";
import type { Idleness } from "../gateway/sql/session/idle-transactions.ts";
import { gaugesIn } from "./metrics-gauge.ts";

/** The transactions that agents have left open. The gateway reports them, so a scrape sends the database nothing. */
export function transactionMetrics(registry: Registry) {
  const gauge = gaugesIn(registry, { labelNames: ["state", "database"] });
  const open = gauge("belay_open_transactions", "Transactions that agents have left idle or prepared.");
  const oldest = gauge("belay_oldest_open_transaction_seconds", "How long the oldest of them has been left.");
  const waiting = gauge("belay_open_transaction_waiters", "Sessions that wait for their locks.");
  const ended = new Counter({
    name: "belay_idle_transactions_ended_total",
    help: "Idle transactions that the gateway rolled back.",
    registers: [registry],
  });

  function show(name: string, state: "idle" | "prepared", all: { idleSeconds: number; waiters: number }[]): void {
    const labels = { state, ...(furtherName(name) && { database: name }) };
    open.set(labels, all.length);
    oldest.set(labels, Math.max(0, ...all.map(({ idleSeconds }) => idleSeconds)));
    waiting.set(
      labels,
      all.reduce((sum, { waiters }) => sum + waiters, 0),
    );
  }
  show(MAIN_DATABASE, "idle", []);
  show(MAIN_DATABASE, "prepared", []);

  return {
    onIdle: (name: string, all: Idleness[]): void => {
      const left = all.filter((one) => !one.ended);
      ended.inc(all.length - left.length);
      show(name, "idle", left);
    },
    onPrepared: (name: string, all: PreparedTransaction[]): void =>
      show(
        name,
        "prepared",
        all.map(({ ageSeconds, waiters }) => ({ idleSeconds: ageSeconds, waiters: waiters.length })),
      ),
  };
}

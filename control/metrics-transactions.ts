import { Counter, type Registry } from "prom-client";
import type { PreparedTransaction } from "../capture/postgres/sessions/open-transactions.ts";
import type { Idleness } from "../gateway/sql/session/idle-transactions.ts";
import { gaugesIn } from "./metrics-gauge.ts";

/** The transactions that agents have left open. The gateway reports them, so a scrape sends the database nothing. */
export function transactionMetrics(registry: Registry) {
  const gauge = gaugesIn(registry, { labelNames: ["state"] });
  const open = gauge("belay_open_transactions", "Transactions that agents have left idle or prepared.");
  const oldest = gauge("belay_oldest_open_transaction_seconds", "How long the oldest of them has been left.");
  const waiting = gauge("belay_open_transaction_waiters", "Sessions that wait for their locks.");
  const ended = new Counter({
    name: "belay_idle_transactions_ended_total",
    help: "Idle transactions that the gateway rolled back.",
    registers: [registry],
  });

  function show(state: "idle" | "prepared", all: { idleSeconds: number; waiters: number }[]): void {
    open.set({ state }, all.length);
    oldest.set({ state }, Math.max(0, ...all.map(({ idleSeconds }) => idleSeconds)));
    waiting.set(
      { state },
      all.reduce((sum, { waiters }) => sum + waiters, 0),
    );
  }
  show("idle", []);
  show("prepared", []);

  return {
    onIdle: (all: Idleness[]): void => {
      const left = all.filter((one) => !one.ended);
      ended.inc(all.length - left.length);
      show("idle", left);
    },
    onPrepared: (all: PreparedTransaction[]): void =>
      show(
        "prepared",
        all.map(({ ageSeconds, waiters }) => ({ idleSeconds: ageSeconds, waiters: waiters.length })),
      ),
  };
}

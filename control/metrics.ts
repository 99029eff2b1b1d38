import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import { type Captured, captures, type Delay, delays, IMAGE_KINDS } from "../base/measurements.ts";
import { failedObligations, OBLIGATIONS, type Proof, UNREHEARSED } from "../oracle/proof.ts";
import { transactionMetrics } from "./metrics-transactions.ts";

export type Metrics = ReturnType<typeof createMetrics>;

interface Judged extends Record<"entry" | "verdict" | "band", string> {
  database?: string;
  proof?: Proof | null;
}

/** Gauges of Node's that are named like counters. promtool accepts such a name only without a type. */
const MISNAMED = ["handles", "requests", "resources"].map((what) => `nodejs_active_${what}_total`);

const isUnrehearsed = ({ evidence }: Proof) => evidence.invertible === UNREHEARSED;

/** The lower layers cannot import this one, so they are handed these functions. */
export function createMetrics(openConnections: () => Record<string, number>) {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  for (const name of MISNAMED) Object.assign(registry.getSingleMetric(name) ?? {}, { type: "untyped" });

  const actions = new Counter({
    name: "belay_actions_total",
    help: "Actions judged by the gate.",
    labelNames: ["entry", "verdict", "band", "database"],
    registers,
  });
  const proofs = new Counter({
    name: "belay_proofs_total",
    help: "Proofs, by whether all five obligations held.",
    labelNames: ["entry", "result"],
    registers,
  });
  const failures = new Counter({
    name: "belay_proof_failures_total",
    help: "Obligations that did not hold. One proof can fail several.",
    labelNames: ["obligation"],
    registers,
  });
  const added = new Histogram({
    name: "belay_added_seconds",
    help: "Time that an agent waited for a stage of the gateway's own work.",
    labelNames: ["entry", "stage"],
    buckets: [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30],
    registers,
  });
  const captured = new Counter({
    name: "belay_capture_bytes_total",
    help: "Bytes of images saved.",
    labelNames: ["kind"],
    registers,
  });
  const alerts = new Counter({
    name: "belay_monitor_alerts_total",
    help: "Times that a run became harder to undo, by the state that it reached.",
    labelNames: ["state"],
    registers,
  });
  const runs = new Gauge({
    name: "belay_runs",
    help: "Monitored runs, by state.",
    labelNames: ["state"],
    registers,
  });
  const databaseUp = new Gauge({
    name: "belay_database_up",
    help: "1 if the protected database answered when the gateway last asked it.",
    labelNames: ["database"],
    registers,
  });
  const connections = new Gauge({
    name: "belay_connections",
    help: "Agents' open connections.",
    labelNames: ["entry"],
    registers,
    collect(): void {
      for (const [entry, count] of Object.entries(openConnections())) connections.set({ entry }, count);
    },
  });

  // Prometheus sees no increase in a series that first appears at 1.
  for (const obligation of OBLIGATIONS) failures.inc({ obligation }, 0);
  for (const kind of IMAGE_KINDS) captured.inc({ kind }, 0);
  for (const state of ["degraded", "lost"]) alerts.inc({ state }, 0);

  captures.subscribe((message) => {
    const { kind, bytes } = message as Captured;
    captured.inc({ kind }, bytes);
  });
  delays.subscribe((message) => {
    const { entry, stage, seconds } = message as Delay;
    added.observe({ entry, stage }, seconds);
  });

  function onAction({ entry, database, verdict, band, proof }: Judged): void {
    actions.inc({ entry, verdict, band, ...(database && { database }) });
    if (!proof) return;
    // Outside guarantee mode the undo is seldom rehearsed, which is no failure.
    const failed = failedObligations(proof).filter((name) => name !== "invertible" || !isUnrehearsed(proof));
    proofs.inc({ entry, result: failed.length > 0 ? "failed" : isUnrehearsed(proof) ? "unrehearsed" : "proved" });
    for (const obligation of failed) failures.inc({ obligation });
  }

  return {
    registry,
    ...transactionMetrics(registry),
    onAction,
    onAnswer: (database: string, isUp: boolean) => databaseUp.set({ database }, Number(isUp)),
    onAlert: ({ state }: { state: string }) => alerts.inc({ state }),
    onStates: (counts: Record<string, number>) => {
      for (const [state, count] of Object.entries(counts)) runs.set({ state }, count);
    },
  };
}

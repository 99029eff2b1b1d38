import { setTimeout as sleep } from "node:timers/promises";
import { Counter, type Registry } from "prom-client";
import { signersOf } from "../authority/approvals.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { UNDO_OUTCOMES } from "../ledger/actions/undo-history.ts";
import { gaugesIn } from "./metrics-gauge.ts";

/** A scrape is needed most when the ledger is silent, so it does not wait long for it. */
const PATIENCE_MS = 2000;

/** When each approval that still lacks a signature was asked for. */
async function waitingSince(ledger: Ledger): Promise<number[]> {
  const times = [];
  for (const approval of await ledger.pendingApprovals()) {
    if (approval.preview && (await signersOf(ledger, approval)).length < approval.needed)
      times.push(Date.parse(approval.requestedAt));
  }
  return times;
}

/** Undos, signatures and freezes happen in other processes, so each scrape reads them from the ledger. */
export async function addLedgerMetrics(registry: Registry, ledger: Ledger): Promise<void> {
  const newReversals = await ledger.followUndos();
  let reading: Promise<boolean> | undefined;

  async function collect(): Promise<void> {
    // Every metric here asks, and all share one reading.
    reading ??= read()
      .catch(() => false)
      .finally(() => (reading = undefined));
    up.set(Number(await Promise.race([reading, sleep(PATIENCE_MS, false, { ref: false })])));
  }

  const gauge = gaugesIn(registry, { collect });
  const up = gauge("belay_ledger_up", "1 if the ledger answered this scrape.");
  const pending = gauge("belay_approvals_pending", "Held actions that wait for a signature.");
  const oldest = gauge("belay_oldest_approval_age_seconds", "How long the oldest of them has waited.");
  const fenced = gauge("belay_fenced", "1 while the restore fence stops writes.");
  const frozen = gauge("belay_frozen", "1 while a person has frozen all writes.");
  const undos = new Counter({
    name: "belay_undos_total",
    help: "Undos and redos by any process, by how they ended.",
    labelNames: ["direction", "outcome"],
    registers: [registry],
    collect,
  });
  for (const direction of ["undo", "redo"]) for (const outcome of UNDO_OUTCOMES) undos.inc({ direction, outcome }, 0);

  async function read(): Promise<true> {
    for (const reversal of await newReversals()) undos.inc({ ...reversal });
    const [times, now] = [await waitingSince(ledger), Date.now()];
    pending.set(times.length);
    oldest.set((now - times.reduce((earliest, time) => Math.min(earliest, time), now)) / 1000);
    fenced.set(Number(!!(await ledger.fence.current())));
    frozen.set(Number(!!(await ledger.currentFreeze())));
    return true;
  }
}

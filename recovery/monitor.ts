import { counted } from "../base/text.ts";
import type { Conflict, ConflictKind, Resource } from "../capture/port.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { MonitorState } from "../ledger/records.ts";
import { type Band, isAtOrBelow } from "../oracle/assess.ts";

export interface RunHealth {
  run: string;
  state: MonitorState;
  /** How recoverable the run is now. */
  band: Band;
  /** How recoverable it was when it committed. */
  baseline: Band;
  reason: string;
  /** Lost only because its images were erased on schedule or on request. */
  retired: boolean;
}

type Monitored = Pick<Resource, "sync" | "planUndo">;

/** An accident comes before an erasure that was meant. */
const LOSSES: ConflictKind[] = ["table-lost", "record-lost", "images-gone"];

/** Without the key, which is the user's data and would go to the webhook. */
const describe = ({ table, reason }: Conflict): string => (table ? `${table}: ${reason}` : reason);

async function checkRun(ledger: Ledger, resource: Monitored, run: string, baseline: Band): Promise<RunHealth> {
  const captured = await ledger.countCaptured({ runs: [run] });
  const plan = await resource.planUndo({
    direction: "undo",
    runs: [run],
    captured,
    onConflict: "abort",
    definitionsOnly: true,
  });
  // What never had an inverse is part of the baseline.
  const decay = plan.conflicts.filter(({ kind }) => kind !== "no-inverse");
  const loss = LOSSES.map((wanted) => decay.find(({ kind }) => kind === wanted)).find(Boolean);
  const worst = loss ?? decay[0];
  const health = { run, baseline, retired: worst?.kind === "images-gone" };
  if (!worst) return { ...health, state: "stable", band: baseline, reason: "nothing stands in the way of its undo" };
  if (loss) return { ...health, state: "lost", band: "impossible", reason: describe(worst) };
  const conflicts = counted(plan.conflictCount - (plan.conflicts.length - decay.length), "conflict");
  const band = isAtOrBelow(baseline, "assisted") ? baseline : "assisted";
  return { ...health, state: "degraded", band, reason: `${conflicts}, such as ${describe(worst)}` };
}

/** Plans each run's undo without applying it, so its cost follows the rows that the runs touched. */
export async function checkRuns(ledger: Ledger, resource: Monitored): Promise<RunHealth[]> {
  await resource.sync(ledger);
  const results: RunHealth[] = [];
  for (const { id, counts, ceiling } of await ledger.runs()) {
    const baseline = ceiling.band;
    const idle = {
      run: id,
      state: "stable",
      band: baseline,
      baseline,
      reason: "it has nothing to undo",
      retired: false,
    } as const;
    results.push(counts.committed + counts.unknown > 0 ? await checkRun(ledger, resource, id, baseline) : idle);
  }
  return results;
}

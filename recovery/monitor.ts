import { messageOf } from "../base/errors.ts";
import { counted } from "../base/text.ts";
import { typeOf } from "../capture/registry.ts";
import type { Resource } from "../capture/resource.ts";
import { type Conflict, type ConflictKind, Locked, type UndoPlan, type UndoRequest } from "../capture/undo-plan.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type MonitorState, SEVERITY } from "../ledger/actions/records.ts";
import type { RunSummary } from "../ledger/runs/summaries.ts";
import { upFrom } from "../ledger/runs/undo-states.ts";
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

type Verdict = Pick<RunHealth, "state" | "reason" | "retired">;
interface Monitored extends Pick<Resource, "sync"> {
  planUndo(request: UndoRequest, run: RunSummary): Promise<UndoPlan>;
  databases?: readonly { id: string }[];
}

const UNSEEN = "not checked this time, since another transaction has or wants a lock on one of its tables";
const LOSSES: ConflictKind[] = ["table-lost", "record-lost", "images-gone"];

/** One of several databases that is down leaves its runs as they were last seen, and the others are still checked. */
export const asUnseen = (error: unknown): Promise<never> =>
  Promise.reject(error instanceof Locked ? error : new Locked(messageOf(error)));

/** An erasure takes whole actions. An image that has gone from one file or object was lost by accident. */
const wasMeant = ({ kind, table }: Conflict): boolean => kind === "images-gone" && table === null;

/** Without the key, which is the user's data and would go to the webhook. */
const describe = ({ table, reason }: Conflict): string => (table ? `${table}: ${reason}` : reason);

function bandIn(state: MonitorState, baseline: Band): Band {
  if (state === "lost") return "impossible";
  return state === "stable" || isAtOrBelow(baseline, "assisted") ? baseline : "assisted";
}

async function planRun(ledger: Ledger, resource: Monitored, run: RunSummary): Promise<Verdict> {
  const runs = [run.id];
  const captured = await ledger.countCaptured({ runs });
  const unnamed = (await ledger.resourcesToReverse({ runs }, "undo")).find(
    (id) => id.includes(":") && !resource.databases?.some((database) => database.id === id),
  );
  if (unnamed) return { state: "degraded", reason: `${typeOf(unnamed)?.store?.setting} is not set`, retired: false };
  const plan = await resource.planUndo(
    { direction: "undo", runs, captured, onConflict: "abort", definitionsOnly: true },
    run,
  );
  await ledger.setDamaged(run.id, plan.damaged ?? []);
  // What never had an inverse is part of the baseline.
  const decay = plan.conflicts.filter(({ kind }) => kind !== "no-inverse");
  const losses = LOSSES.flatMap((wanted) => decay.filter(({ kind }) => kind === wanted));
  const loss = losses.find((one) => !wasMeant(one)) ?? losses[0];
  const worst = loss ?? decay[0];
  const retired = worst !== undefined && wasMeant(worst);
  if (!worst && plan.threats) return { state: "degraded", reason: plan.threats.join("; "), retired };
  if (!worst) return { state: "stable", reason: "nothing stands in the way of its undo", retired };
  if (loss) return { state: "lost", reason: describe(worst), retired };
  const conflicts = counted(plan.conflictCount - (plan.conflicts.length - decay.length), "conflict");
  return { state: "degraded", reason: `${conflicts}, such as ${describe(worst)}`, retired };
}

async function checkRun(ledger: Ledger, resource: Monitored, summary: RunSummary): Promise<RunHealth> {
  const [run, baseline] = [summary.id, summary.baseline.band];
  const verdict = await planRun(ledger, resource, summary).catch(async (error: unknown): Promise<Verdict> => {
    if (!(error instanceof Locked)) throw error;
    return {
      state: await ledger.monitorState(run),
      reason: error.message ? `not checked this time: ${error.message}` : UNSEEN,
      retired: false,
    };
  });
  return { run, baseline, ...verdict, band: bandIn(verdict.state, baseline) };
}

/** A run's undo takes back its descendants too, so it is no better off than the worst of them. */
function withDescendants(runs: Map<string, { parent: string | null; health: RunHealth }>): RunHealth[] {
  for (const { run, state, band, reason, retired } of [...runs.values()].map(({ health }) => health)) {
    for (const above of upFrom(runs, run)) {
      const { health } = above;
      if (SEVERITY[state] <= SEVERITY[health.state]) continue;
      const lower = isAtOrBelow(band, health.band) ? band : health.band;
      above.health = { ...health, state, band: lower, retired, reason: `in its sub-agent ${run}, ${reason}` };
    }
  }
  return [...runs.values()].map(({ health }) => health);
}

/** Plans each run's undo without applying it, so its cost follows the rows that the runs touched. */
export async function checkRuns(ledger: Ledger, resource: Monitored): Promise<RunHealth[]> {
  await resource.sync(ledger);
  const results = new Map<string, { parent: string | null; health: RunHealth }>();
  for (const summary of await ledger.runs()) {
    const { id, parent, counts } = summary;
    const baseline = summary.baseline.band;
    const idle = {
      run: id,
      state: "stable",
      band: baseline,
      baseline,
      reason: "it has nothing to undo",
      retired: false,
    } as const;
    const hasWork = counts.committed + counts["partly-undone"] + counts.unknown > 0;
    const health = hasWork ? await checkRun(ledger, resource, summary) : idle;
    results.set(id, { parent, health });
  }
  return withDescendants(results);
}

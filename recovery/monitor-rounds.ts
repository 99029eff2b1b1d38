// A gateway's monitor. Unlike `monitor --once`, it remembers its plans, and makes a large idle run's less often.
import { joinPlans, sum } from "../capture/join-plans.ts";
import type { Resources } from "../capture/registry.ts";
import type { BackgroundWork } from "../capture/resource.ts";
import type { UndoPlan, UndoRequest } from "../capture/undo-plan.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { RunSummary } from "../ledger/runs/summaries.ts";
import { checkRuns, type RunHealth } from "./monitor.ts";

/** Ten minutes at the default interval. */
const CLOSE_WATCH_ROUNDS = 20;
const LONGEST_PAUSE_MS = 3600e3;
/** How much of an idle run one round pays for. Rows are compared in bulk, and all else costs more. */
const PER_ROUND = { rows: 2000, actions: 100, others: 40 };

interface Look {
  plan: UndoPlan;
  /** The run as the ledger had it. Its state is part of that, so what another monitor found is not overruled. */
  run: RunSummary;
  /** The round in which the run was last seen to act. */
  activeIn: number;
  dueIn: number;
  dueAt: number;
}

function roundsToPayFor({ actions, tables, places = [], schema, conflicts }: UndoPlan): number {
  const rows = sum(tables.map(({ inserted, updated, deleted }) => inserted + updated + deleted));
  const targets = sum(places.map(({ restored, replaced, removed }) => restored + replaced + removed));
  const others = targets + schema.length + conflicts.length;
  return Math.ceil(Math.max(rows / PER_ROUND.rows, actions / PER_ROUND.actions) + others / PER_ROUND.others);
}

const same = (a: object | undefined, b: object): boolean => JSON.stringify(a) === JSON.stringify(b);

/** One resource's plans, by run. */
class PacedPlans {
  #looks = new Map<string, Look>();
  #round = 0;

  constructor(private readonly resource: BackgroundWork) {}

  startRound() {
    const [round, inner, looks] = [++this.#round, this.resource.startRound(), new Map<string, Look>()];
    return {
      planUndo: async (request: UndoRequest, run: RunSummary): Promise<UndoPlan> => {
        let look = this.#looks.get(run.id);
        if (look) looks.set(run.id, look);
        if (look && same(look.run, run) && round < look.dueIn && performance.now() < look.dueAt) return look.plan;
        const plan = await inner.planUndo(request);
        const activeIn = look && same(look.run.counts, run.counts) ? look.activeIn : round;
        // A resource that knows nothing has changed hands back the same plan, which cost nothing.
        const isFree = plan === look?.plan;
        const idle = round - activeIn;
        const pause = isFree || idle < CLOSE_WATCH_ROUNDS ? 1 : Math.min(idle, roundsToPayFor(plan));
        look = { plan, run, activeIn, dueIn: round + pause, dueAt: performance.now() + LONGEST_PAUSE_MS };
        looks.set(run.id, look);
        this.#looks.set(run.id, look);
        return plan;
      },
      end: async (): Promise<void> => {
        this.#looks = looks;
        await inner.end?.();
      },
    };
  }
}

/** Gives the way to make one round. `resources` is the work of `registry.all`, in its order. */
export function monitorRounds(
  ledger: Ledger,
  resources: BackgroundWork[],
  registry?: Pick<Resources, "all" | "databases" | "concernedBy">,
): () => Promise<RunHealth[]> {
  const paced = resources.map((resource) => new PacedPlans(resource));
  return async () => {
    const rounds = paced.map((plans) => plans.startRound());
    const results = await checkRuns(ledger, {
      databases: registry?.databases,
      async sync() {
        await Promise.all(resources.map((resource) => resource.sync(ledger)));
      },
      async planUndo(request, run) {
        const places = (await registry?.concernedBy(request))?.map((resource) => registry?.all.indexOf(resource));
        const concerned = rounds.filter((_, at) => places?.includes(at) ?? true);
        return joinPlans(await Promise.all(concerned.map((round) => round.planUndo(request, run))));
      },
    });
    for (const round of rounds) await round.end();
    return results;
  };
}

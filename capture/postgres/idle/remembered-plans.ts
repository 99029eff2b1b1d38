import type { Activity } from "../../../base/activity.ts";
import type { UndoPlan, UndoRequest } from "../../undo-plan.ts";
import type { BackgroundWork, Resource } from "../../resource.ts";
import type { Connections } from "../connections.ts";
import { type WriteCounters, writeCounters } from "../images/upkeep-queries.ts";
import { joinPlans } from "../../join-plans.ts";

const CLOSE_WATCH_MS = 10 * 60_000;
const LONGEST_PAUSE_MS = 3600e3;

export type Database = Resource & { admin: Connections };

/** The pause that follows a look taken so long after the last activity. Each is about twice the one before. */
export const pauseAfter = (quietMs: number): number =>
  quietMs < CLOSE_WATCH_MS ? 0 : Math.min(quietMs, LONGEST_PAUSE_MS);

const canBeUndone = ({ actions, conflicts }: UndoPlan): boolean =>
  actions > 0 && !conflicts.some(({ kind }) => kind === "images-gone");

/** The monitor's plans in the database. Planning writes WAL, so a plan stands until someone has written. */
export class RememberedPlans {
  readonly #plans = new Map<string, UndoPlan>();
  #lastSeen: WriteCounters | undefined;
  #lookedAt = -Infinity;
  /** The last look found that someone had written, so the database is awake anyway. */
  #isInUse = false;

  constructor(
    private readonly database: Database,
    private readonly activity: Activity,
  ) {}

  /** It sends nothing unless a plan is due for a look. */
  startRound(): ReturnType<BackgroundWork["startRound"]> {
    const started = performance.now();
    const sinceMs = started - this.#lookedAt;
    const quietThenMs = this.activity.quietMs - sinceMs;
    const pauseMs = this.#isInUse ? 0 : pauseAfter(quietThenMs);
    const isDue = (plan: UndoPlan) => quietThenMs <= 0 || (canBeUndone(plan) && sinceMs >= pauseMs);
    let before: WriteCounters | undefined;

    return {
      planUndo: async (request: UndoRequest) => {
        const captured = request.captured?.[this.database.id];
        if (!captured) return joinPlans([]);
        const key = JSON.stringify({ ...request, captured });
        const known = this.#plans.get(key);
        if (!known || isDue(known)) before ??= await this.#forgetIfWritten();
        const plan = this.#plans.get(key) ?? (await this.database.planUndo(request));
        this.#plans.set(key, plan);
        return plan;
      },
      end: async () => {
        if (before) {
          this.#isInUse = before.counters !== this.#lastSeen?.counters;
          // Planning moves the snapshot, so a write during the round is left for the counters to show.
          this.#lastSeen = { counters: before.counters, snapshot: (await writeCounters(this.database)).snapshot };
          this.#lookedAt = started;
        }
      },
    };
  }

  async #forgetIfWritten(): Promise<WriteCounters> {
    const now = await writeCounters(this.database);
    if (now.snapshot !== this.#lastSeen?.snapshot || now.counters !== this.#lastSeen.counters) this.#plans.clear();
    return now;
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf } from "../../base/errors.ts";
import type { Lapsed } from "../../ledger/actions/journal-intents.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { ActionFilter, Resource } from "../resource.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "../undo-plan.ts";
import { applyPlan } from "./apply.ts";
import { type Change, type Driver, JOURNAL_LEASE, type Outcome } from "./driver.ts";
import { ongoingActions } from "./ongoing.ts";
import { grouped, planReversal } from "./plan.ts";
import { rowChange, summarise } from "./summary.ts";

/** By kind. Each is opened when a change of its kind is first met. */
export type Drivers = Record<string, (ledger: Ledger) => Promise<Driver>>;

const LONGEST_WAIT_MS = 30_000;
const POLL_MS = 100;

/** Objects, files and whatever else has no transactions: their changes are in the ledger, their images with a driver. */
export class Journal implements Resource {
  readonly #opened = new Map<string, Driver>();

  constructor(
    private readonly ledger: Ledger,
    private readonly drivers: Drivers,
  ) {}

  readonly #driver = async (kind: string): Promise<Driver> => {
    const driver = this.#opened.get(kind) ?? (await this.drivers[kind]?.(this.ledger));
    if (!driver) throw new Failure(`The ledger holds changes of the kind "${kind}", which this Belay cannot reach.`);
    this.#opened.set(kind, driver);
    return driver;
  };

  async sync(): Promise<void> {
    // After a restore, what a target holds now says little about a write of long ago.
    if (await this.ledger.fence.current()) return;
    const ongoing = new Set((await ongoingActions(this.ledger, this.#driver)).map(({ action }) => action));
    for (const lapsed of await this.ledger.journal.lapsed(ongoing)) {
      const found = await this.#outcome(lapsed);
      if (found.outcome !== "unknown" || lapsed.status === "pending")
        await this.ledger.journal.resolve(lapsed.action, found);
      if (found.outcome === "applied") await this.#announce(lapsed, found.changes);
    }
  }

  async planUndo(request: UndoRequest): Promise<UndoPlan> {
    return summarise(await planReversal(this.ledger, this.#driver, request));
  }

  applyUndo(request: UndoRequest): Promise<UndoResult> {
    return this.ledger.withLease(JOURNAL_LEASE, async () => {
      let plan = await planReversal(this.ledger, this.#driver, request);
      if (!plan.blocked && plan.ongoing.length > 0) {
        for (const { action, driver } of plan.ongoing) await driver.record(action, false);
        plan = await planReversal(this.ledger, this.#driver, request, false);
      }
      // Applying replaces the states that the summary shows.
      const summary = summarise(plan);
      if (plan.blocked || plan.actions.length === 0) return { ...summary, applied: false };
      const { conflicts, finished, written } = await applyPlan(this.ledger, plan, request);
      return {
        ...summary,
        conflicts: [...conflicts, ...summary.conflicts],
        conflictCount: summary.conflictCount + conflicts.length,
        blocked: !finished,
        applied: finished,
        ...(!finished && written > 0 && { partial: true }),
      };
    });
  }

  /** The gateways see that a run was stopped, and break off its requests. */
  async disconnect(runs: string[]): Promise<number> {
    const waiting = await this.ledger.journal.inFlight(runs);
    if (waiting === 0) return 0;
    for (const run of runs) await this.ledger.stopRun(run);
    const deadline = Date.now() + LONGEST_WAIT_MS;
    while ((await this.ledger.journal.inFlight(runs)) > 0) {
      if (Date.now() > deadline)
        throw new Failure("A write of the run is still on its way. Try again once it has ended.");
      await sleep(POLL_MS);
    }
    await this.sync();
    return waiting;
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    const rows: RowChange[] = [];
    for (const { kind, target, before, after } of await this.ledger.journal.changesOf(action, limit))
      if (after !== null) rows.push(rowChange(await this.#driver(kind), target, before, after));
    return rows;
  }

  /** `table` names a place, such as a bucket, and `key` something in it. */
  async findActions({ table, key, since = new Date(0) }: ActionFilter): Promise<string[]> {
    const found = new Set<string>();
    for (const { action, kind, target } of await this.ledger.journal.targetsSince(since)) {
      const label = (await this.#driver(kind)).label(target);
      const inPlace = table === undefined || label.place === table || label.place.endsWith(`/${table}`);
      if (inPlace && (key === undefined || Object.values(label.key).includes(key))) found.add(action);
    }
    return [...found];
  }

  async expire(now: Date, straysBefore?: Date): Promise<number> {
    const erased = await this.#erase({ now }, "expired");
    if (!straysBefore) return erased;
    const isKept = async (action: string) => (await this.ledger.action(action))?.images === "kept";
    for (const driver of this.#opened.values()) await driver.sweep?.(straysBefore, isKept);
    return erased;
  }

  forget(runs: string[]): Promise<number> {
    return this.#erase({ runs }, "forgotten");
  }

  /** Whoever opened a driver closes it. */
  async close(): Promise<void> {}

  /** A resource that cannot be reached leaves the outcome unknown until the next look. */
  async #outcome({ kind, changes, ...unsettled }: Lapsed): Promise<Outcome> {
    const targets = changes.map(({ target }) => target);
    const history = await this.ledger.journal.historyOf(kind, targets);
    const following = new Map<string, Change>();
    for (const [target, all] of grouped(history.changes, (change) => change.target)) {
      const next = all[all.findLastIndex(({ action }) => action === unsettled.action) + 1];
      if (next) following.set(target, next);
    }
    return this.#driver(kind)
      .then((driver) => driver.outcome({ ...unsettled, changes: [...changes], following }))
      .catch((error: unknown) => ({ outcome: "unknown", reason: messageOf(error) }));
  }

  /** The ledger has the outcome by now, so a driver that cannot take note of it holds nothing up. */
  async #announce({ action: id, kind }: Lapsed, changes: Change[]): Promise<void> {
    const action = await this.ledger.action(id);
    if (action?.images === "kept") await (await this.#driver(kind)).settled?.(action, changes).catch(() => {});
  }

  async #erase(scope: { runs: string[] } | { now: Date }, images: "expired" | "forgotten"): Promise<number> {
    for (const { action, run, expiresAt, driver } of await ongoingActions(this.ledger, this.#driver)) {
      const isDue = "runs" in scope ? scope.runs.includes(run) : expiresAt !== null && new Date(expiresAt) <= scope.now;
      if (isDue) await this.ledger.withLease(JOURNAL_LEASE, () => driver.record(action, true));
    }
    for (let erased = 0; ;) {
      const { actions, kinds } = await this.ledger.journal.erasable(scope);
      if (actions.length === 0) return erased;
      for (const kind of kinds) await (await this.#driver(kind)).erase(actions, images);
      await this.ledger.journal.markErased(actions, images);
      erased += actions.length;
    }
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { Failure, messageOf } from "../../base/errors.ts";
import type { Lapsed } from "../../ledger/actions/journal-intents.ts";
import { type ActionScope, wasApplied } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { LEASE_MS } from "../../ledger/storage/leases.ts";
import { joinPlans } from "../join-plans.ts";
import { type ActionFilter, type Depth, type Inventory, NO_IMAGES } from "../resource.ts";
import type { Resource, ResourceType, Site } from "../resource.ts";
import { namesPlace, selectsOnlyRows } from "../selection.ts";
import type { RowChange, UndoPlan, UndoRequest, UndoResult } from "../undo-plan.ts";
import { applyPlan } from "./apply.ts";
import { type Change, type Driver, type Journal, JOURNAL_LEASE, type Outcome } from "./driver.ts";
import { ongoingActions } from "./ongoing.ts";
import { grouped, planMoves } from "./plan.ts";
import { rowChange, summarise } from "./summary.ts";

/** Each reads two files and compares them, while agents wait for the gateway. */
const MOST_PATCHES = 20;

const LONGEST_WAIT_MS = 30_000;
const POLL_MS = 100;

/** A resource without transactions. Its changes are in the ledger's journal, and a driver reads and writes its targets. */
export abstract class JournalResource implements Resource {
  readonly id: string;
  readonly isConfigured: boolean = true;
  readonly #ledger: Ledger;
  readonly #journal: Journal;
  #opened: Promise<Driver> | undefined;

  constructor(
    readonly type: ResourceType,
    protected readonly site: Site,
  ) {
    [this.id, this.#ledger] = [type.id, site.ledger];
    this.#journal = { ledger: site.ledger, kind: type.id, driver: () => this.#driver() };
  }

  /** Called when a change to this resource is first met, so a slow library is best imported here. */
  protected abstract openDriver(): Promise<Driver>;

  async sync(): Promise<void> {
    const { journal, fence } = this.#ledger;
    // After a restore, what a target holds now says little about a write of long ago.
    if ((await journal.unattended(this.id)).length === 0 || (await fence.current())) return;
    const ongoing = new Set((await ongoingActions(this.#journal)).map(({ action }) => action));
    for (const lapsed of await journal.lapsed(this.id, ongoing)) await this.#resolve(lapsed);
  }

  /** It looks once the sender has given up, or its lease has run out. */
  async outcomeOf(action: string): Promise<"applied" | "not-applied"> {
    for (const deadline = Date.now() + 2 * LEASE_MS; Date.now() < deadline; await sleep(POLL_MS)) {
      const status = (await this.#ledger.action(action))?.status;
      if (wasApplied(status)) return "applied";
      if (status !== "pending" && status !== "unknown") return "not-applied";
      const lapsed = (await this.#ledger.journal.lapsed(this.id)).find((one) => one.action === action);
      if (!lapsed) continue;
      const found = await this.#resolve(lapsed);
      if (found.outcome !== "unknown") return found.outcome;
      throw new Failure(`It is not known how action ${action} ended: ${found.reason}.`);
    }
    throw new Failure(`Action ${action} is still under way in another process.`);
  }

  mayHaveChanged(scope: ActionScope): Promise<boolean> {
    return this.#ledger.journal.hasActionsIn(this.id, scope);
  }

  async planUndo(request: UndoRequest): Promise<UndoPlan> {
    const hasPart = !selectsOnlyRows(request.selection) && (await this.mayHaveChanged(request));
    return hasPart ? summarise(await planMoves(this.#journal, request)) : joinPlans([]);
  }

  async applyUndo(request: UndoRequest): Promise<UndoResult> {
    if (selectsOnlyRows(request.selection)) return { ...joinPlans([]), applied: false };
    return this.#ledger.withLease(JOURNAL_LEASE, async () => {
      let plan = await planMoves(this.#journal, request);
      if (!plan.blocked && plan.ongoing.length > 0) {
        for (const { action, driver } of plan.ongoing) await driver.record(action, false);
        plan = await planMoves(this.#journal, request, false);
      }
      // Applying replaces the states that the summary shows.
      const summary = summarise(plan);
      if (plan.blocked || plan.actions.length === 0) return { ...summary, applied: false };
      const { conflicts, finished, written, actionsLeft } = await applyPlan(this.#journal, plan, request);
      return {
        ...summary,
        actionsLeft,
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
    const inFlight = () => this.#ledger.journal.inFlight(this.id, runs);
    const waiting = await inFlight();
    if (waiting === 0) return 0;
    for (const run of runs) await this.#ledger.stopRun(run);
    const deadline = Date.now() + LONGEST_WAIT_MS;
    while ((await inFlight()) > 0) {
      if (Date.now() > deadline)
        throw new Failure("A write of the run is still on its way. Try again once it has ended.");
      await sleep(POLL_MS);
    }
    await this.sync();
    return waiting;
  }

  async rowsOf(action: string, limit: number): Promise<RowChange[]> {
    const rows: RowChange[] = [];
    for (const { target, before, after } of await this.#ledger.journal.changesOf(action, limit)) {
      if (after === null) continue;
      const driver = await this.#driver();
      const patch = rows.length < MOST_PATCHES ? driver.patch?.(target, before, after) : undefined;
      rows.push({ ...rowChange(driver, target, before, after), ...(patch && { patch }) });
    }
    return rows;
  }

  /** `table` names a place, such as a bucket, and `key` something in it. */
  async findActions({ table, key, since = new Date(0) }: ActionFilter): Promise<string[]> {
    const found = new Set<string>();
    for (const { action, target } of await this.#ledger.journal.targetsSince(this.id, since)) {
      const label = (await this.#driver()).label(target);
      const inPlace = table === undefined || namesPlace(table, label.place);
      if (inPlace && (key === undefined || Object.values(label.key).includes(key))) found.add(action);
    }
    return [...found];
  }

  async expire(now: Date, straysBefore?: Date): Promise<number> {
    const erased = await this.#erase({ now }, "expired");
    const isKept = async (action: string) => (await this.#ledger.action(action))?.images === "kept";
    if (straysBefore) await (await this.#driverIfOpen())?.sweep?.(straysBefore, isKept);
    return erased;
  }

  forget(runs: string[]): Promise<number> {
    return this.#erase({ runs }, "forgotten");
  }

  async discard(action: string): Promise<void> {
    const { status = "failed" } = (await this.#ledger.action(action)) ?? {};
    if (status === "failed") await (await this.#driver()).erase([action]);
  }

  /** A resource with a `store` overrides this. */
  async inventory(_ledger: Ledger, _depth: Depth): Promise<Inventory> {
    return NO_IMAGES;
  }

  async close(): Promise<void> {
    await (await this.#driverIfOpen())?.close?.();
  }

  /** One that could not be opened is tried again next time. */
  #driver(): Promise<Driver> {
    return (this.#opened ??= this.openDriver().catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    }));
  }

  async #driverIfOpen(): Promise<Driver | undefined> {
    return this.#opened?.catch(() => undefined);
  }

  async #resolve(lapsed: Lapsed): Promise<Outcome> {
    const found = await this.#outcome(lapsed);
    if (found.outcome !== "unknown" || lapsed.status === "pending")
      await this.#ledger.journal.resolve(lapsed.action, found);
    if (found.outcome !== "applied") return found;
    const action = await this.#ledger.action(lapsed.action);
    // The ledger has the outcome by now, so a driver that cannot take note of it holds nothing up.
    if (action?.images === "kept") await (await this.#driver()).settled?.(action, found.changes).catch(() => {});
    return found;
  }

  /** A resource that cannot be reached leaves the outcome unknown until the next look. */
  async #outcome({ changes, ...unsettled }: Lapsed): Promise<Outcome> {
    const targets = changes.map(({ target }) => target);
    const history = await this.#ledger.journal.historyOf(this.id, targets);
    const following = new Map<string, Change>();
    for (const [target, all] of grouped(history.changes, (change) => change.target)) {
      const next = all[all.findLastIndex(({ action }) => action === unsettled.action) + 1];
      if (next) following.set(target, next);
    }
    return this.#driver()
      .then((driver) => driver.outcome({ ...unsettled, changes: [...changes], following }))
      .catch((error: unknown) => ({ outcome: "unknown", reason: messageOf(error) }));
  }

  async #erase(scope: { runs: string[] } | { now: Date }, images: "expired" | "forgotten"): Promise<number> {
    for (const { action, run, expiresAt, driver } of await ongoingActions(this.#journal)) {
      const isDue = "runs" in scope ? scope.runs.includes(run) : expiresAt !== null && new Date(expiresAt) <= scope.now;
      if (isDue) await this.#ledger.withLease(JOURNAL_LEASE, () => driver.record(action, true));
    }
    for (let erased = 0; ;) {
      const actions = await this.#ledger.journal.erasable(scope, this.id);
      if (actions.length === 0) return erased;
      await (await this.#driver()).erase(actions, images);
      await this.#ledger.journal.markErased(actions, images);
      erased += actions.length;
    }
  }
}

import type { Chore } from "../../../base/activity.ts";
import type { BackgroundWork } from "../../resource.ts";
import { nextExpiry } from "../images/upkeep-queries.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import { type Database, RememberedPlans } from "./remembered-plans.ts";

/** The database as the gateway's upkeep uses it: left alone while nothing is going on and nothing is due. */
export class RestingDatabase implements BackgroundWork {
  readonly #plans: RememberedPlans;
  readonly #drain: Chore;
  #nextExpiry: Date | null = null;

  constructor(
    private readonly database: Database,
    private readonly ledger: Ledger,
  ) {
    const { activity } = ledger;
    this.#plans = new RememberedPlans(database, activity);
    this.#drain = activity.chore(async () => {
      await database.sync(ledger);
      // The last round before a rest.
      if (activity.quietMs > 0) this.#nextExpiry = await nextExpiry(database);
    });
  }

  sync(): Promise<void> {
    return this.#drain.run();
  }

  startRound(): ReturnType<BackgroundWork["startRound"]> {
    return this.#plans.startRound();
  }

  async expire(now: Date): Promise<number> {
    const { activity, fence } = this.ledger;
    if (this.#drain.isResting) {
      if (!this.#nextExpiry || this.#nextExpiry > now) return 0;
      await activity.wake();
      if (await fence.current()) return 0;
    }
    const expired = await this.database.expire(now);
    if (expired > 0) await activity.wake();
    return expired;
  }
}

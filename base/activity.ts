import { setTimeout as sleep } from "node:timers/promises";

/** Records can trail the work that they are of, and an agent that connects for each statement is soon back. */
const LINGER_MS = 2000;
/** A database that stays silent must not stop work elsewhere. */
const PATIENCE_MS = 3000;

/** Background work that is done only while something is going on, and once more when that is over. */
export interface Chore {
  /** Does nothing while it rests, or while things go on and its last round is recent. Callers that meet share a round. */
  run(recentMs?: number): Promise<void>;
  readonly isResting: boolean;
}

/** Whether anything is going on. When nothing is, the chores rest, so that a hosted database can suspend. */
export class Activity {
  #holders = 0;
  #until = performance.now() + LINGER_MS;
  /** Each with its resource's id. */
  readonly #beforeWrites = new Map<Chore, string>();
  readonly #waking = new Map<string, Promise<unknown>>();
  #wakingOrLate: Promise<unknown> = Promise.resolve();

  /** Negative or zero while something is going on. */
  get quietMs(): number {
    return this.#holders > 0 ? 0 : performance.now() - this.#until;
  }

  chore(work: () => Promise<unknown>): Chore {
    let doneAsOf = -Infinity;
    let round: Promise<void> | undefined;
    const isResting = () => this.#holders === 0 && doneAsOf > this.#until;
    async function once(): Promise<void> {
      const started = performance.now();
      await work();
      doneAsOf = started;
    }
    return {
      get isResting() {
        return isResting();
      },
      run: async (recentMs = 0) => {
        if (isResting() || (this.quietMs <= 0 && performance.now() - doneAsOf < recentMs)) return;
        await (round ??= once().finally(() => (round = undefined)));
      },
    };
  }

  /** Has `wake` wait for a round of this chore after a rest. Gives the way to withdraw it. */
  beforeWrites(chore: Chore, resource: string): () => void {
    this.#beforeWrites.set(chore, resource);
    return () => void this.#beforeWrites.delete(chore);
  }

  /** Something is about to happen, or just has. A chore that fails here is reported by its own loop. */
  async wake(): Promise<void> {
    const rested = [...this.#beforeWrites].filter(([{ isResting }]) => isResting);
    this.#until = performance.now() + LINGER_MS;
    if (rested.length > 0) {
      for (const [chore, resource] of rested)
        this.#waking.set(
          resource,
          chore.run().catch(() => {}),
        );
      this.#wakingOrLate = Promise.race([
        Promise.all(this.#waking.values()),
        sleep(PATIENCE_MS, undefined, { ref: false }),
      ]);
    }
    await this.#wakingOrLate;
  }

  /** For work on this database, or on all, which waits however long that takes to resume. Gives the way to let go. */
  async hold(resource?: string): Promise<() => void> {
    void this.wake();
    this.#holders++;
    await (resource === undefined ? Promise.all(this.#waking.values()) : this.#waking.get(resource));
    return () => {
      this.#holders--;
      this.#until = performance.now() + LINGER_MS;
    };
  }
}

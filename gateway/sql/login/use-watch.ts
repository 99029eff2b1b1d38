import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";

/** A login can wait in a full pool until the very connection that asks has ended. */
const LOGIN_PATIENCE_MS = 2000;

interface Evidence {
  /** Cheap. While it stays the same, nobody has connected. */
  counter: () => Promise<string>;
  doubt: () => Promise<string | undefined>;
}

/** Whether anyone but the run has used a database that it created. The run's connections to it share one. */
export class UseWatch {
  readonly #inTurn = pLimit(1);
  readonly #logins = new Set<Promise<unknown>>();
  #cleanAt: string | undefined;

  constructor(private readonly evidence: Evidence) {}

  /** A session looks like someone else's until its login has put it on record, so no login overlaps a look. */
  async duringLogin<Result>(login: () => Promise<Result>): Promise<Result> {
    const { begun } = await this.#inTurn(() => {
      const started = login();
      this.#logins.add(started);
      return { begun: started };
    });
    return begun.finally(() => this.#logins.delete(begun));
  }

  /** Why it may hold someone else's work. */
  async doubt(): Promise<string | undefined> {
    if ((await this.evidence.counter()) === this.#cleanAt) return undefined;
    return this.#inTurn(async () => {
      await Promise.race([Promise.allSettled(this.#logins), sleep(LOGIN_PATIENCE_MS, undefined, { ref: false })]);
      const counter = await this.evidence.counter();
      const doubt = counter === this.#cleanAt ? undefined : await this.evidence.doubt();
      if (!doubt) this.#cleanAt = counter;
      return doubt;
    });
  }
}

import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";

export const FREE_FAILURES = 10;
const REMEMBERED_MS = 60_000;
const PAUSE_MS = 2000;

/** Slows the guessing of a password. It refuses no one, since a guesser may share a good client's address and name. */
export class FailedLogins {
  readonly #counts = new LRUCache<string, number>({ max: 10_000, ttl: REMEMBERED_MS });

  constructor(private readonly pause: () => Promise<unknown> = () => sleep(PAUSE_MS)) {}

  /** `check` throws on a wrong password. A right one waits too, or the wait itself would be the answer. */
  async attempt<T>(address: string | undefined, user: string, check: () => T): Promise<T> {
    const key = hash("sha256", `${address} ${user}`);
    if ((this.#counts.get(key) ?? 0) >= FREE_FAILURES) await this.pause();
    try {
      return check();
    } catch (error) {
      this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
      throw error;
    }
  }
}

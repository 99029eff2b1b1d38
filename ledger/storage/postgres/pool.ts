import pLimit from "p-limit";
import type { Backend } from "../../../base/backend.ts";
import { LedgerUnreachable } from "../storage.ts";
import { Session } from "./session.ts";

const READERS = 4;
const LONGEST_QUEUE_MS = 15_000;

export interface Loan {
  session: Session;
  giveBack(): void;
}

/** Writers wait here and not in the server, so that any number of them take one connection and hold up no reader. */
export class Pool {
  readonly #turns = { reader: pLimit(READERS), writer: pLimit(1) };
  readonly #sessions = new Set<Session>();
  readonly #idle: Session[] = [];
  #isClosed = false;

  constructor(readonly backend: Backend) {}

  borrow(role: "reader" | "writer"): Promise<Loan> {
    const asked = performance.now();
    return new Promise((resolve, reject) => {
      this.#turns
        [role](async () => {
          if (performance.now() - asked > LONGEST_QUEUE_MS)
            throw new LedgerUnreachable("too many requests are waiting");
          const session = await this.#session();
          await new Promise<void>((giveBack) => resolve({ session, giveBack }));
          this.#idle.push(session);
        })
        .catch(reject);
    });
  }

  async use<T>(role: "reader" | "writer", work: (session: Session) => Promise<T>): Promise<T> {
    const loan = await this.borrow(role);
    return work(loan.session).finally(() => loan.giveBack());
  }

  /** Lets the writers that are waiting finish. */
  async close(): Promise<void> {
    await this.#turns.writer(() => {});
    this.#isClosed = true;
    await Promise.all([...this.#sessions].map((session) => session.close()));
  }

  async #session(): Promise<Session> {
    for (let idle = this.#idle.pop(); idle; idle = this.#idle.pop()) {
      if (idle.isOpen) return idle;
      this.#sessions.delete(idle);
    }
    const session = await Session.open(this.backend);
    if (this.#isClosed) {
      await session.close();
      throw new LedgerUnreachable("it has been closed");
    }
    this.#sessions.add(session);
    return session;
  }
}

import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { deniedRefusal } from "../../path/refusals.ts";
import { Halt, Held } from "./halt.ts";
import type { InternalQueries } from "./internal-queries.ts";
import type { BackendConnection } from "./backend-connection.ts";
import { CANCELLED } from "./pending-cancel.ts";
import type { Report } from "../wire/report.ts";

interface WaitParts {
  connection: BackendConnection;
  internal: InternalQueries;
  gatekeeper: Gatekeeper;
  report: (report: Report) => Buffer;
}

/** BELAY_HOLD_WAIT: keeps a held autocommit statement pending, with no transaction open, and then runs it again. */
export class HoldWait {
  #waiting: AbortController | undefined;
  #clientGone = false;

  constructor(private readonly parts: WaitParts) {}

  get enabled(): boolean {
    return this.parts.gatekeeper.settings.holdWaitMs > 0;
  }

  /** False if nothing is waiting. */
  cancel(): boolean {
    this.#waiting?.abort(CANCELLED);
    return this.#waiting !== undefined;
  }

  /** An approval must not run a statement for a client that has given up on it. */
  abandon(): void {
    this.#clientGone = true;
    this.cancel();
  }

  /** `attempt` runs the statement as far as its proof. The client sees the replies to the last attempt alone. */
  async around(attempt: (again: boolean) => Promise<void>): Promise<void> {
    const { connection, internal, gatekeeper } = this.parts;
    let deadline: number | undefined;
    for (;;) {
      connection.toClient?.withhold();
      try {
        return await attempt(deadline !== undefined);
      } catch (error) {
        if (!(error instanceof Held) || this.#clientGone || !connection.toClient?.takeBack()) throw error;
        await internal.abandonTransaction();
        deadline ??= performance.now() + gatekeeper.settings.holdWaitMs;
        await this.#decision(error, deadline - performance.now());
      } finally {
        connection.toClient?.release();
      }
    }
  }

  /** Halts unless the statement is to be tried again. */
  async #decision(held: Held, milliseconds: number): Promise<void> {
    const { gatekeeper, report } = this.parts;
    const waiting = (this.#waiting = new AbortController());
    // A longer delay would overflow, and fire at once.
    const timer = setTimeout(() => waiting.abort(), Math.min(Math.max(milliseconds, 1), 2 ** 31 - 1));
    try {
      if (this.#clientGone) throw held;
      const decision = await gatekeeper.decisionOn(held.hold, waiting.signal);
      if (waiting.signal.reason === CANCELLED) throw new Halt(report(CANCELLED));
      if (!decision) throw held;
      if (decision === "denied")
        throw new Halt(report({ severity: "ERROR", code: "42501", ...deniedRefusal(held.hold.id, held.detail) }));
    } finally {
      clearTimeout(timer);
      this.#waiting = undefined;
    }
  }
}

import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { Refusal } from "../../path/refusals.ts";
import { SignatureWait } from "../../path/signature-wait.ts";
import { Halt, RefusalHalt } from "./halt.ts";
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

/** Keeps a held autocommit statement pending during the wait for a signature, with no transaction open, and runs it again. */
export class HoldWait {
  #waiting: AbortController | undefined;
  #clientGone = false;

  constructor(private readonly parts: WaitParts) {}

  get enabled(): boolean {
    return this.parts.gatekeeper.settings.holdWaitMs > 0;
  }

  /** False if nothing is waiting. */
  cancel(): boolean {
    this.#waiting?.abort();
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
    const wait = new SignatureWait(gatekeeper.parts);
    for (let again = false; ; again = true) {
      connection.toClient?.withhold();
      try {
        return await attempt(again);
      } catch (error) {
        const refusal = error instanceof RefusalHalt ? error.refusal : undefined;
        if (!refusal?.hold || this.#clientGone || !connection.toClient?.takeBack()) throw error;
        await internal.abandonTransaction();
        await this.#haltUnlessSigned(wait, refusal);
      } finally {
        connection.toClient?.release();
      }
    }
  }

  async #haltUnlessSigned(wait: SignatureWait, held: Refusal): Promise<void> {
    const { report } = this.parts;
    const { signal } = (this.#waiting = new AbortController());
    try {
      const refusal = this.#clientGone ? held : await wait.after(held, signal);
      if (signal.aborted) throw new Halt(report(CANCELLED));
      if (refusal) throw new RefusalHalt(refusal, report);
    } finally {
      this.#waiting = undefined;
    }
  }
}

import { Halt, settleOrHalt } from "./halt.ts";
import type { InternalQueries } from "./internal-queries.ts";
import type { BackendConnection } from "./backend-connection.ts";
import { encodeReport, type Report } from "../wire/report.ts";

export const CANCELLED: Report = {
  severity: "ERROR",
  code: "57014",
  message: "canceling statement due to user request",
};

/** A cancel request for work that is still with the gateway. Postgres would drop it, having nothing to cancel yet. */
export class PendingCancel {
  /** How many errors the server had sent by then. Any further one has ended the work already. */
  #errorsBefore: number | undefined;

  constructor(
    private readonly connection: BackendConnection,
    private readonly internal: InternalQueries,
  ) {}

  get isDue(): boolean {
    return this.#errorsBefore === this.connection.replies.errors;
  }

  note(): void {
    this.#errorsBefore = this.connection.replies.errors;
  }

  forget(): void {
    this.#errorsBefore = undefined;
  }

  /** Fails the statement and its transaction, as the server would have. */
  async deliver(): Promise<never> {
    this.forget();
    await settleOrHalt(this.connection);
    await this.internal.provokeError();
    throw new Halt(encodeReport(CANCELLED));
  }
}

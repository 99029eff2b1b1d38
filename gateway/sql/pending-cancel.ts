import { Halt } from "./halt.ts";
import type { Interjector } from "./interjector.ts";
import type { Link } from "./link.ts";
import { encodeReport, type Report } from "./wire/report.ts";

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
    private readonly link: Link,
    private readonly interjector: Interjector,
  ) {}

  get isDue(): boolean {
    return this.#errorsBefore === this.link.replies.errors;
  }

  note(): void {
    this.#errorsBefore = this.link.replies.errors;
  }

  forget(): void {
    this.#errorsBefore = undefined;
  }

  /** Fails the statement and its transaction, as the server would have. */
  async deliver(): Promise<never> {
    this.forget();
    await this.link.settle();
    if (this.link.replies.skipping) throw new Halt();
    await this.interjector.provokeError();
    throw new Halt(encodeReport(CANCELLED));
  }
}

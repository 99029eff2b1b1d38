import type { Decision } from "../../../policy/verdict.ts";
import type { Blocked, Held } from "../../path/admission.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { RefusalHalt } from "../session/halt.ts";
import type { Report } from "../wire/report.ts";
import type { RefusedEmptying } from "./refused-emptying.ts";
import type { Transaction } from "./transaction.ts";

/** Tells the client a verdict, as Postgres's own warnings and errors. */
export class VerdictReports {
  constructor(
    private readonly connection: BackendConnection,
    private readonly refusedEmptying: RefusedEmptying,
    private readonly encode: (report: Report) => Buffer,
  ) {}

  /** Each ground once in a transaction. */
  warn({ warned }: Transaction, { grounds }: Decision): void {
    for (const ground of grounds.filter((text) => !warned.has(text))) {
      warned.add(ground);
      this.connection.tell(this.encode({ severity: "WARNING", code: "01000", message: `belay: ${ground}` }));
    }
  }

  /** Once the server has failed the statement or rolled back, so that no lock is held while the ledger is written. */
  async refuse(admission: Held | Blocked): Promise<never> {
    // The first attempt may well have emptied the table.
    const isRetry = admission.is === "blocked" && admission.retry;
    if (!isRetry) this.refusedEmptying.noteRefusal(admission.action.effects);
    throw new RefusalHalt(await admission.record(), this.encode);
  }
}

import { Halt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Report } from "../wire/report.ts";

interface CheckParts {
  internal: InternalQueries;
  backendPid: number;
  report(report: Report): Buffer;
}

/** Makes sure that capture works on one connection before it writes, and again whenever its session was reset. */
export class CaptureCheck {
  #needsMarks = false;
  #passed = false;

  constructor(private readonly parts: CheckParts) {}

  /** DISCARD ALL from the agent clears the same marks as it does from a pooler. */
  noteRun({ releasesAdvisoryLocks }: StatementPlan): void {
    if (releasesAdvisoryLocks) [this.#needsMarks, this.#passed] = [true, false];
  }

  /** Halts if the statement would write without images. */
  async before({ kind }: StatementPlan): Promise<void> {
    const { internal, backendPid } = this.parts;
    // A query of ours would come too early for SET TRANSACTION.
    if (kind === "session") return;
    if (this.#needsMarks) await internal.call("mark-session", {});
    this.#needsMarks = false;
    if (kind === "read" || this.#passed) return;

    const fault = await internal.call<string | null>("capture-fault", { pid: backendPid });
    this.#passed = fault === null;
    if (fault === null) return;
    await internal.provokeError();
    throw new Halt(
      this.parts.report({
        severity: "ERROR",
        code: "42501",
        message: `belay: blocked: the statement did not run, because capture does not work on this connection: ${fault}`,
        hint: 'Connect again. If that does not help, ask a person to run "belay doctor".',
      }),
    );
  }
}

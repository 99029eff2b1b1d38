import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Decision } from "../../../policy/verdict.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Sent } from "./transcript.ts";

/** A write that comes later in the same query as a held statement, as far as it can be judged before its turn. */
export interface Ahead {
  sent: Sent;
  code: StatementPlan["code"];
  record: ActionRecord;
}

const identity = (sent: Sent, { routines, stored }: StatementPlan["code"]): string =>
  JSON.stringify([sent.sql().trim(), routines.toSorted(), stored]);

/** The rest of a query that one approval has released. Each statement has to turn out as the approver was shown it. */
export class ApprovedAhead {
  readonly #left: Ahead[];

  constructor(
    private readonly approval: string,
    ahead: readonly Ahead[],
  ) {
    this.#left = [...ahead];
  }

  /** The approval, if it covers this next write. */
  take(sent: Sent, { code, hazards }: StatementPlan, { rules }: Decision): string | undefined {
    const shown = this.#left.shift();
    const isAsShown =
      shown !== undefined &&
      identity(shown.sent, shown.code) === identity(sent, code) &&
      hazards.every(({ reason }) => shown.record.hazards.some((hazard) => hazard.reason === reason)) &&
      rules.every(({ id, verdict }) => verdict !== "hold" || shown.record.rules.some((rule) => rule.id === id));
    if (!isAsShown) this.#left.length = 0;
    return isAsShown ? this.approval : undefined;
  }
}

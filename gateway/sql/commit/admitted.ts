import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Decision } from "../../../policy/verdict.ts";
import type { Statement } from "../classify/parse.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Provisional } from "./exemptions.ts";
import type { Sent } from "./transcript.ts";

/** A statement that the gate has let through. */
export interface Admitted {
  statement: Statement;
  classification: StatementPlan;
  /** A hold that is not released is put off until the commit. */
  decision: Decision;
  sent: Sent;
  /** Its record, if an approval has been spent on it. */
  released?: ActionRecord;
  /** The exemptions that have yet to be confirmed under its lock. */
  provisional?: Provisional[];
}

export function recordOf({ statement, classification, decision, released }: Admitted): ActionRecord {
  const { effects, hazards } = classification;
  const record = { statements: [statement.text], effects, hazards, proof: null, approval: null, ...decision };
  return released ? { ...record, approval: released.approval } : record;
}

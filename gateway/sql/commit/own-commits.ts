/** A procedure or a DO block that commits by itself, as a backfill in batches does. The seal can prove each commit. */
import type { Effect } from "../../../oracle/effect.ts";
import type { Policy } from "../../../policy/policy.ts";
import { compileRule } from "../../../policy/rule.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { COMMITS_ITSELF } from "../classify/plpgsql/body.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";

const ROW_WRITES = ["insert", "update", "delete"].map((op): Effect => ({ tool: "sql", op, subject: "a table" }));

/** Whichever table it names, since a trigger or a cascade may write there. */
const ruleOnRows = ({ file }: Policy): string | undefined =>
  file.rules.find(({ id, match, verdict }) => {
    if (!match || verdict === "allow") return false;
    const { tool, op, bucket, key, path } = match;
    return compileRule(id, { tool, op, bucket, key, path }, verdict).judge(ROW_WRITES, 0);
  })?.id;

/**
 * The plan without that hazard if the seal will prove the commits, and otherwise with the cause. The seal fires only
 * where a row has left an image, so `isArmed` has to say that every table within the statement's reach is captured.
 */
export function leaveCommitsToSeal(
  plan: StatementPlan,
  { settings, policy }: Gatekeeper,
  isArmed: boolean,
): StatementPlan {
  const others = plan.hazards.filter(({ reason }) => reason !== COMMITS_ITSELF);
  if (settings.gate.mode !== "guarantee" || others.length === plan.hazards.length) return plan;
  const rule = ruleOnRows(policy);
  const cause =
    (others.length > 0 && "there only plain writes of rows can be proved") ||
    (rule && `rule ${rule} could not see the rows first`) ||
    (!isArmed && "it may write to a table that has no capture triggers");
  if (!cause) return { ...plan, hazards: [], provedBySeal: true };
  const reason = `${COMMITS_ITSELF}, and ${cause} (send each transaction by itself instead)`;
  return { ...plan, hazards: [{ kind: "unproven", reason }, ...others] };
}

import type { Effect, Hazard } from "../../../oracle/effect.ts";
import type { Decision } from "../../../policy/verdict.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { waysOut } from "../../path/ways-out.ts";

/** What would become of one statement. */
export interface Explanation {
  statement: string;
  /** Missing if it got no further than Postgres's parser, or is not SQL. */
  decision?: Decision;
  effects: Effect[];
  /** For a refusal: what would let it go ahead. */
  waysOut: string[];
  /** Postgres's own objection to it. */
  error?: string;
  /** Why the verdict may not be the last word. */
  unchecked?: string;
}

const APPROVAL = 'Once it has been sent, a person can let it through with "belay approve".';

export function explanationOf(
  statement: string,
  { verdict, grounds, rules, band, score, reasons }: Decision,
  { effects, hazards }: { effects: Effect[]; hazards: readonly Hazard[] },
  { settings }: Gatekeeper,
): Explanation & { decision: Decision } {
  const decision = { verdict, grounds, rules, band, score, reasons };
  const ways = verdict === "hold" ? [APPROVAL] : waysOut({ effects, hazards, ...decision }, settings.gate);
  return { statement, decision, effects, waysOut: ways };
}

/** As `--json` and the agent's tool give it. */
export const flattened = <Some extends Explanation>({ decision, ...rest }: Some) => ({ ...rest, ...decision });

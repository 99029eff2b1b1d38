import type { Assessment } from "../oracle/assess.ts";
import type { Effect } from "../oracle/effect.ts";

export { MODES, type GateSettings, type Mode } from "../base/gate-settings.ts";

/** Mildest first. A rule's `require_approval` is a `hold`. */
export const VERDICTS = ["allow", "warn", "hold", "block"] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface RuleMatch {
  id: string;
  verdict: Verdict;
  reason: string;
  /** How many people have to sign, where the rule says. */
  approvers?: number;
  /** With `command-line`, a passkey's signature does not count. */
  signWith?: "any" | "command-line";
}

export interface Decision extends Assessment {
  verdict: Verdict;
  /** Why the verdict is what it is, as clauses for a person. Empty for a plain `allow`. */
  grounds: string[];
  rules: RuleMatch[];
}

export const stricter = (a: Verdict, b: Verdict): Verdict => (VERDICTS.indexOf(a) >= VERDICTS.indexOf(b) ? a : b);

export const refuses = (verdict: Verdict): verdict is "hold" | "block" => verdict === "hold" || verdict === "block";

/** A decision, with the holds that were put off until it was made. Only a block outweighs them. */
export function withHolds(decision: Decision, holds: readonly Decision[]): Decision {
  if (holds.length === 0 || decision.verdict === "block") return decision;
  const all = [...holds, decision];
  const grounds = all.flatMap((one) => (one.verdict === "hold" ? one.grounds : []));
  const rules = all
    .flatMap((one) => one.rules)
    .map((rule) => [`${rule.id} ${rule.verdict} ${rule.approvers} ${rule.signWith}`, rule] as const);
  return { ...decision, verdict: "hold", grounds: [...new Set(grounds)], rules: [...new Map(rules).values()] };
}

export interface Rule {
  /** What the rule says of an action, if anything. `runRows` is what its run committed before it. */
  judge(effects: readonly Effect[], runRows: number): RuleMatch | undefined;
}

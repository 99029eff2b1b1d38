import { DEFAULTS } from "../../base/settings.ts";
import type { Effect } from "../../oracle/effect.ts";
import { parsePolicyFile } from "../../policy/file.ts";
import { decide } from "../../policy/gate.ts";
import { compilePolicy } from "../../policy/policy.ts";

export const policyOf = (rules, guardDefaults = true) =>
  compilePolicy(parsePolicyFile("policy.json", JSON.stringify({ rules })), guardDefaults);

export const effect = (op, name = "orders", more = {}): Effect => ({
  tool: "sql",
  op,
  subject: `table public.${name}`,
  table: { schema: "public", name },
  ...more,
});

export function judge(effects, { policy = policyOf([]), gate = {}, evidence = {}, runRows = 0 } = {}) {
  const settings = { ...DEFAULTS.gate, ...gate };
  return decide({ settings, policy, effects, runRows, evidence: { changesData: true, hazards: [], ...evidence } });
}

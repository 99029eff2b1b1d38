import { Refused } from "../../base/errors.ts";
import { BUILTIN_IDS } from "../../policy/builtins.ts";
import type { Decision } from "../../policy/verdict.ts";
import type { Refusal } from "../path/refusals.ts";

/** A built-in rule stands in no file, so whoever meets it has to be told where it can be changed. */
export function refused({ message }: Refusal, { rules }: Decision): Refused {
  const overrides = BUILTIN_IDS.filter((id) => rules.some((rule) => rule.id === id && rule.verdict === "block")).map(
    (id) => `{"id": "${id}", "verdict": "require_approval"}`,
  );
  const remedy = ` To let a person approve it, an operator puts {"rules": [${overrides.join(", ")}]} in the file that BELAY_POLICY_FILE names.`;
  return new Refused(`${message.replace(/^belay: /, "")}.${overrides.length > 0 ? remedy : ""}`);
}

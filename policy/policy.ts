import { hash } from "node:crypto";
import type { Settings } from "../base/settings.ts";
import { readTextFile } from "../base/text-file.ts";
import { BUILTIN_IDS, builtinRule } from "./builtins.ts";
import { parsePolicyFile } from "./file.ts";
import { compileRule } from "./rule.ts";
import type { PolicyFile } from "./schema.ts";
import { compileTables, type TableRule } from "./tables.ts";
import type { Rule, RuleMatch } from "./verdict.ts";

export interface Policy {
  rules: readonly Rule[];
  /** As it was read. */
  file: PolicyFile;
  /** What an undo takes for a log or a stamp, and whose triggers it fires. */
  tables: readonly TableRule[];
  /** Whether some rule uses `minRunRows`. If none does, nobody has to count a run's rows. */
  needsRunRows: boolean;
  /** The same for `database`, and the names of an effect's database. */
  namesDatabases: boolean;
  /** An approval is bound to it. */
  digest: string;
}

export type PolicySettings = Pick<Settings, "policyFile" | "guardDefaults">;

function withSigningTerms(rule: Rule, { approvers, signWith }: Pick<RuleMatch, "approvers" | "signWith"> = {}): Rule {
  if (!approvers && !signWith) return rule;
  const terms = { ...(approvers && { approvers }), ...(signWith && { signWith }) };
  return {
    judge(effects, runRows) {
      const match = rule.judge(effects, runRows);
      return match?.verdict === "hold" ? { ...match, ...terms } : match;
    },
  };
}

export function compilePolicy(file: PolicyFile, guardDefaults: boolean): Policy {
  const { rules: definitions, tables } = file;
  const builtins = BUILTIN_IDS.flatMap((id) => {
    // A built-in that the file names was asked for, so it stays when the defaults are off.
    const named = definitions.find((definition) => definition.id === id);
    return named || guardDefaults ? [withSigningTerms(builtinRule(id, named?.verdict, named?.reason), named)] : [];
  });
  const own = definitions.flatMap(({ id, match, verdict, reason, ...terms }) =>
    match ? [withSigningTerms(compileRule(id, match, verdict, reason), terms)] : [],
  );
  return {
    rules: [...builtins, ...own],
    file,
    tables: compileTables(tables),
    needsRunRows: definitions.some(({ match }) => match?.minRunRows !== undefined),
    namesDatabases: definitions.some(({ match }) => match?.database !== undefined),
    digest: hash("sha256", JSON.stringify([definitions, guardDefaults])),
  };
}

export function readPolicyFile(policyFile: string | undefined): PolicyFile {
  return policyFile
    ? parsePolicyFile(policyFile, readTextFile("the policy file", policyFile))
    : { rules: [], tables: {} };
}

export const loadPolicy = ({ policyFile, guardDefaults }: PolicySettings): Policy =>
  compilePolicy(readPolicyFile(policyFile), guardDefaults);

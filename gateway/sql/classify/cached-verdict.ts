import type { Admitted } from "../commit/admitted.ts";
import type { Statement } from "./parse.ts";
import type { StatementPlan } from "./statement-plan.ts";

/** A statement whose verdict is known to be a plain yes. Only its literals may differ from those of `statement`. */
export type CachedVerdict =
  | { is: "read" }
  | { is: "begin" }
  | { is: "commit"; statement: Statement }
  | { is: "write"; classification: StatementPlan };

const READ: CachedVerdict = { is: "read" };

/** `byShape` says that it will be recognised by its shape, and not by its very text. */
export function cachedVerdictOf(
  { statement, classification, decision, provisional }: Admitted,
  byShape: boolean,
): CachedVerdict | undefined {
  const { kind, hazards, uncacheable, invalidatesCache, standalone, needsArming, capturesSchema, writesScratch } =
    classification;
  const { control, writesRows, literalBlind, facts } = statement;
  if (decision.verdict !== "allow") return undefined;
  // A guard can vouch for routines' bodies, but not for what running something, or reading rows, has shown.
  const restsOnRows = provisional ?? classification.probe ?? classification.probed;
  if (uncacheable && (restsOnRows || facts.some((fact) => fact.is === "run") || (byShape && !literalBlind)))
    return undefined;
  if (kind === "read") return uncacheable && invalidatesCache ? undefined : READ;
  if (hazards.length > 0 || invalidatesCache || standalone || needsArming || capturesSchema || writesScratch)
    return undefined;

  if (control?.kind === "begin") return { is: "begin" };
  if (control?.kind === "commit" && !control.chain) return { is: "commit", statement };
  return kind === "write" && writesRows && (literalBlind || !byShape) ? { is: "write", classification } : undefined;
}

import { UsageError } from "../../base/errors.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Manifest } from "../../ledger/actions/manifests.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { assess, type Evidence } from "../../oracle/assess.ts";
import type { Hazard } from "../../oracle/effect.ts";
import { failedObligations, type ObligationCheck, type Obligation, proofFrom } from "../../oracle/proof.ts";
import type { ApprovalBinding } from "../path/hold.ts";
import type { Submission } from "../path/proposal.ts";
import { blockedFor } from "../path/write-blockers.ts";
import type { Prepared, Scope, Spec } from "./kind.ts";
import { definitionOf } from "./specs.ts";

/** What the ledger keeps of a manifest until its statements are erased. */
export interface Detail {
  steps: Prepared[];
  /** Why it is void, or why it failed. */
  reason?: string;
  /** By position, why a step could not be taken back. */
  obstacles?: Record<number, string[]>;
}

export type Plan = Manifest<Detail> & { detail: Detail };

const LONGEST_TEXT = 4000;
const MOST_ROWS = 50;
const NEEDS_APPROVAL = "a prepared effect is committed only once a person has approved it";

export const textOf = ({ spec }: Pick<Prepared, "spec">): string => definitionOf(spec).describe(spec);

const numbered = (steps: readonly Pick<Prepared, "spec">[]) =>
  steps.map((step, at) => (steps.length > 1 ? `${at + 1}. ${textOf(step)}` : textOf(step)));

export const overlap = (a: Scope, b: Scope): boolean => a.every((name, at) => at >= b.length || name === b[at]);

/** Each effect is rehearsed on the state before the manifest, which holds only if no other effect changes it. */
export function assertSeparate(earlier: readonly Prepared[], step: Prepared): void {
  for (const [at, { scopes }] of earlier.entries()) {
    const shared = step.scopes.find((scope) => scopes.some((other) => overlap(scope, other)));
    if (shared)
      throw new UsageError(
        `Effects ${at + 1} and ${earlier.length + 1} overlap in ${shared[0]} ${shared.slice(1).join("/")}. Join them into one effect, or commit them one after the other.`,
      );
  }
}

/** An obligation holds for the manifest if it holds for every effect. */
function jointEvidence(steps: readonly Prepared[]): Evidence {
  const proofs = steps.map(({ evidence }) => evidence.proof);
  const check = (name: Obligation): ObligationCheck => {
    const holds = proofs.every((proof) => proof?.obligations[name]);
    const telling = proofs.filter((proof) => holds || !proof?.obligations[name]);
    return [holds, [...new Set(telling.map((proof) => proof?.evidence[name] ?? "nothing was proved"))].join("; ")];
  };
  const checks = {
    capture: check("capture"),
    invertible: check("invertible"),
    retention: check("retention"),
    compensation: check("compensation"),
    executor: check("executor"),
  };
  const isDrilled = proofs.every((proof) => proof?.drilled);
  const hazards = steps.flatMap(({ evidence }) => evidence.hazards);
  return { changesData: true, hazards, proof: proofFrom(checks, isDrilled) };
}

const statementsOf = (steps: readonly Pick<Prepared, "spec">[]) =>
  numbered(steps).map((text) => text.slice(0, LONGEST_TEXT));

/** Before the rehearsal, when only a freeze or a rule on what the specs themselves say can block it. */
export function foreseenAction(specs: readonly Spec[], notDone: string): Submission {
  const hazards: Hazard[] = [{ kind: "uncaptured", reason: "it was not rehearsed, so it has no image" }];
  return {
    statements: statementsOf(specs.map((spec) => ({ spec }))),
    effects: specs.flatMap((spec) => definitionOf(spec).foresee?.(spec) ?? []),
    hazards: [],
    changesData: false,
    writes: true,
    notDone,
    amend: (record) => ({ ...record, ...assess({ changesData: true, hazards }), hazards }),
  };
}

/** A manifest is always held, and blocked if its proof has a gap. */
function heldOrBlocked(record: ActionRecord): ActionRecord {
  const { verdict, grounds, hazards, proof } = record;
  if (verdict === "block") return record;
  const gaps = new Set([
    ...hazards.filter(({ kind }) => kind !== "unproven").map(({ reason }) => reason),
    ...(proof ? failedObligations(proof).map((name) => proof.evidence[name]) : []),
  ]);
  if (gaps.size > 0) return blockedFor(`its undo cannot be proved: ${[...gaps].join("; ")}`, record);
  return { ...record, verdict: "hold", grounds: [NEEDS_APPROVAL, ...grounds] };
}

/** Rules see every file that it reaches, and its record names only the effects. */
export function rehearsedAction(steps: readonly Prepared[], notDone: string): Submission {
  const effects = steps.flatMap((step) => step.effects);
  const reached = steps.flatMap(({ reaches = [] }) =>
    reaches.map((one) => ({ ...one, tool: "shell", subject: one.path })),
  );
  return {
    ...jointEvidence(steps),
    statements: statementsOf(steps),
    effects: [...effects, ...reached],
    notDone,
    amend: (record) => heldOrBlocked({ ...record, effects }),
  };
}

/** The ids are left out, so that preparing the same again meets the same approval, or the same denial. */
export const bindingOf = (steps: readonly Prepared[]): ApprovalBinding => ({
  request: digestOf(JSON.stringify(["manifest", steps.map(({ spec }) => spec)])),
  state: digestOf(JSON.stringify(steps.map(({ scopes, before, after }) => [scopes, before, after]))),
  preview: {
    statements: numbered(steps).map((text) => ({ text, parameters: [] })),
    rows: steps.flatMap(({ rows = [] }) => rows.slice(0, Math.ceil(MOST_ROWS / steps.length))),
  },
});

/** One effect's own record. Its only authority is the manifest's approval. */
export function recordOf({ id, approval }: Plan, step: Prepared, { rules }: ActionRecord): ActionRecord {
  const { evidence, effects } = step;
  return {
    ...assess(evidence),
    verdict: "hold",
    grounds: [`it is part of manifest ${id}`],
    rules,
    statements: [textOf(step).slice(0, LONGEST_TEXT)],
    effects,
    hazards: [...evidence.hazards],
    proof: evidence.proof ?? null,
    approval,
  };
}

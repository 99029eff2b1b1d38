import type { ActionRecord } from "../../ledger/actions/records.ts";
import { assess, type Evidence } from "../../oracle/assess.ts";
import type { Hazard, HazardKind } from "../../oracle/effect.ts";
import type { Obligation, Proof } from "../../oracle/proof.ts";
import { type Decision, refuses, stricter } from "../../policy/verdict.ts";
import type { Submission } from "../path/proposal.ts";
import { blockedFor } from "../path/write-blockers.ts";
import type { PauseKind, Reading } from "./classify/types.ts";
import type { Confinement } from "./notes.ts";
import { type Before, LONGEST_TEXT, pauseReasons } from "./request.ts";
import type { Snapshot } from "./snapshot.ts";

const HAZARD_KINDS: Record<PauseKind, HazardKind> = {
  outside: "outside",
  remote: "outside",
  belay: "outside",
  "no-image": "uncaptured",
  unresolved: "unknown",
  "network-code": "unknown",
};

/** In the sandbox an opaque program can write nowhere but in the project, which has been saved. */
function hazardsOf({ pauses, opaque }: Pick<Reading, "pauses" | "opaque">, sandboxed: boolean): Hazard[] {
  const unseen = `${[...new Set(opaque)].join(", ")} may also act outside the working directory, where nothing is saved`;
  return [
    ...pauses.map(({ kind, reason }) => ({ kind: HAZARD_KINDS[kind], reason })),
    ...(opaque.length > 0 && !sandboxed ? [{ kind: "unproven", reason: unseen } as const] : []),
  ];
}

/** The obligations that each kind of hazard leaves unmet. */
const UNMET: Partial<Record<HazardKind, Obligation[]>> = {
  outside: ["capture", "invertible", "compensation"],
  uncaptured: ["capture", "invertible"],
  unknown: ["capture", "invertible"],
  unproven: ["invertible"],
};

/** A checkpoint's proof speaks only for the project's files, and a record's for all that the command does. */
function heldTo(ofFiles: Proof, hazards: Hazard[]): Proof {
  const proof = structuredClone(ofFiles);
  // A drill that failed stays on the record. One that passed did not cover these.
  if (hazards.length > 0 && proof.obligations.invertible) proof.drilled = false;
  for (const { kind, reason } of hazards)
    for (const name of UNMET[kind] ?? [])
      if (proof.obligations[name]) [proof.obligations[name], proof.evidence[name]] = [false, reason];
  return proof;
}

/** The record of what ran, or will run, without a verdict. */
export function unjudged(text: string, captured: Evidence, beyond: Hazard[] = []): ActionRecord {
  const hazards = [...beyond, ...captured.hazards];
  return {
    verdict: "allow",
    grounds: [],
    rules: [],
    ...assess({ ...captured, hazards }),
    statements: [text.slice(0, LONGEST_TEXT)],
    effects: [],
    hazards,
    proof: captured.proof ? heldTo(captured.proof, beyond) : null,
    approval: null,
  };
}

function withPauses(decision: Decision, { reading, shellGate }: Before): Decision {
  if (shellGate === "off" || reading.pauses.length === 0 || decision.verdict === "block") return decision;
  const verdict = stricter(decision.verdict, shellGate === "deny" ? "block" : "hold");
  const others = decision.verdict === verdict ? decision.grounds : [];
  const unsaid = pauseReasons(reading.pauses).filter((reason) => !others.some((ground) => ground.includes(reason)));
  return { ...decision, verdict, grounds: [...unsaid, ...others] };
}

/** The allow list, BELAY_SHELL_GATE=off and a sandbox with openings spare a call the gate. They never improve its band. */
export function actionOf(
  request: Before,
  { evidence: captured, failure }: Snapshot,
  sandbox: Confinement | undefined,
): Submission {
  const { reading, waived, shellGate, text } = request;
  const gated = { ...captured, hazards: [...hazardsOf(reading, sandbox !== undefined), ...captured.hazards] };
  const isSealed = sandbox !== undefined && !sandbox.hasOpenings;
  const lasting = isSealed ? [] : reading.lasting.map((reason) => ({ kind: "unproven", reason }) as const);
  const hazards = [...hazardsOf(reading, isSealed), ...captured.hazards, ...hazardsOf(waived, isSealed), ...lasting];
  const changesData = !reading.readOnly;
  const evidence = shellGate === "off" ? { changesData, hazards: [] } : { ...gated, changesData };
  const beyond = hazards.filter((hazard) => !captured.hazards.includes(hazard));
  return {
    ...evidence,
    statements: [text.slice(0, LONGEST_TEXT)],
    effects: reading.effects,
    notDone: request.narrow ? "the tool did not run" : "the command did not run",
    amend(judged) {
      const record = {
        ...judged,
        ...withPauses(judged, request),
        ...assess({ ...captured, changesData, hazards }),
        hazards,
        proof: captured.proof ? heldTo(captured.proof, beyond) : null,
      };
      return failure && shellGate === "deny" && !refuses(record.verdict) ? blockedFor(failure, record) : record;
    },
  };
}

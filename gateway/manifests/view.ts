import { type ApprovalState, approvalState } from "../../authority/approval-state.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Manifest, ManifestStatus, PartState } from "../../ledger/actions/manifests.ts";
import type { Rating } from "../../oracle/assess.ts";
import type { Effect } from "../../oracle/effect.ts";
import type { Proof } from "../../oracle/proof.ts";
import { mayStand } from "./commit.ts";
import { type Detail, textOf } from "./plan.ts";

export interface EffectView {
  kind: string;
  /** In the ledger once the effect has been sent. */
  action: string;
  state: PartState | "undone" | "partly-undone" | "not-executed";
  /** Null, as the digests are, once the statements have been erased. */
  text: string | null;
  before: string | null;
  after: string | null;
  effects: Effect[];
  /** Whether it may still stand, although its manifest failed. */
  outstanding: boolean;
  obstacles: string[];
}

/** A manifest as people and agents see it. It holds no row and no file's content. */
export interface ManifestView extends Rating {
  id: string;
  run: string;
  createdAt: string;
  status: ManifestStatus | "undone" | "partly-undone";
  /** The same, but for one that is prepared or was denied: where its approval stands. */
  state: ManifestView["status"] | ApprovalState["state"];
  reason: string | null;
  proofDigest: string;
  proof: Proof | null;
  approval: ApprovalState;
  steps: EffectView[];
}

export async function viewOf(ledger: Ledger, manifest: Manifest<Detail>): Promise<ManifestView> {
  const { id, run, createdAt, parts, detail } = manifest;
  const approval = await ledger.approval(manifest.approval);
  if (!approval) throw new Error(`the approval of manifest ${id} is missing from the ledger`);
  const decision = await approvalState(ledger, approval);
  const mayRun = manifest.status === "committing" || (manifest.status === "prepared" && decision.status === "pending");
  const steps: EffectView[] = [];
  let inEffect = 0;
  let lowest: Rating = approval.action;
  for (const [at, part] of parts.entries()) {
    const [step, action] = [detail?.steps[at], await ledger.action(part.action)];
    const isUndone = mayStand(part) && action?.status === "undone";
    const outstanding = manifest.status === "outstanding" && mayStand(part) && !isUndone;
    if (mayStand(part) && !isUndone && action?.images !== "none") inEffect++;
    if (mayStand(part) && action && action.score < lowest.score) lowest = action;
    const progress = part.state === "waiting" && !mayRun ? "not-executed" : part.state;
    steps.push({
      ...part,
      state: isUndone ? "undone" : action?.status === "partly-undone" ? action.status : progress,
      text: step ? textOf(step) : null,
      before: step?.before ?? null,
      after: step?.after ?? null,
      effects: step?.effects ?? [],
      outstanding,
      obstacles: (outstanding && detail?.obstacles?.[at]) || [],
    });
  }
  const isTakenBack = inEffect === 0 && steps.some(({ state }) => state === "undone");
  const isBegun = steps.some(({ state }) => state === "undone" || state === "partly-undone");
  // One that failed halfway stays `outstanding`, since someone has to see to it.
  const standing = isBegun && manifest.status === "committed" ? "partly-undone" : manifest.status;
  const status = isTakenBack ? "undone" : standing;
  const { proofDigest, action } = approval;
  return {
    id,
    run,
    createdAt,
    status,
    state:
      (status === "prepared" && decision.state !== "held") || decision.state === "denied" ? decision.state : status,
    reason: detail?.reason ?? null,
    band: lowest.band,
    score: lowest.score,
    proofDigest,
    proof: action.proof,
    approval: decision,
    steps,
  };
}

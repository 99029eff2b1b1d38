// Where an approval stands. The command line, the console and the agent's tools all take it from here.
import type { Approval, ApprovalStatus } from "../ledger/approvals/approvals.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { signersOf } from "./approvals.ts";
import { enrolledKeys } from "./approvers.ts";
import { demandsCommandLine } from "./command-line-only.ts";
import { keyIdOf } from "./public-key.ts";

export interface Decision {
  /**
   * `approved` waits for the agent to send it again, and is `used` once it has. `expired` was signed, and not sent again
   * in time; it can be signed anew. `void` can no longer be signed.
   */
  state: "held" | "approved" | "expired" | "used" | "denied" | "void";
  /** The names of those who signed, or who denied it. */
  by: string[];
  at?: string;
  /** When the first of those signatures expires, or did. */
  deadline?: string;
}

export interface ApprovalState extends Decision {
  id: string;
  status: ApprovalStatus;
  needed: number;
  /** Signatures that are good now. */
  signed: number;
  commandLineOnly: boolean;
  manifest?: string;
}

async function decisionOn(ledger: Ledger, approval: Approval, signers: string[]): Promise<Decision> {
  const { id, status, preview, needed } = approval;
  const events = await ledger.approvalEvents(id);
  const ending = events.find(({ kind }) => kind === `approval.${status}`);
  const signings = new Map(events.flatMap((one) => (one.kind === "approval.signed" ? [[one.by[0], one]] : [])));
  // Nobody can be shown what has been erased, so nobody can sign it.
  if (status === "void" || (status === "pending" && !preview)) return { state: "void", by: [], at: ending?.at };
  if (status === "denied") return { state: "denied", by: ending?.by ?? [], at: ending?.at };
  const signedBy = (by: string[]) => {
    const theirs = by.flatMap((key) => signings.get(key) ?? []);
    const [at, deadline] = [theirs.map((one) => one.at), theirs.flatMap(({ expiresAt }) => expiresAt ?? [])];
    return { by, at: at.toSorted().at(-1), deadline: status === "spent" ? undefined : deadline.toSorted()[0] };
  };
  if (status === "spent") return { state: "used", ...signedBy(ending?.by ?? []) };
  if (signers.length > 0 || signings.size === 0)
    return { state: signers.length >= needed ? "approved" : "held", ...signedBy(signers) };
  // A signature also stops counting when its key is removed.
  const enrolled = await enrolledKeys(ledger);
  const lapsed = [...enrolled.keys()].filter((key) => signings.has(key));
  return { state: lapsed.length > 0 ? "expired" : "held", ...signedBy(lapsed) };
}

export async function approvalState(ledger: Ledger, approval: Approval): Promise<ApprovalState> {
  const { id, status, needed, proofDigest } = approval;
  const signers = status === "pending" ? await signersOf(ledger, approval) : [];
  const decision = await decisionOn(ledger, approval, signers);
  const keys = decision.by.length > 0 ? await ledger.keyChanges() : [];
  const names = new Map(keys.map(({ publicKey, name }) => [keyIdOf(publicKey), name]));
  const manifest = await ledger.manifests.find(id);
  return {
    id,
    status: decision.state === "void" ? "void" : status,
    ...decision,
    by: decision.by.map((key) => names.get(key) || key),
    needed,
    signed: signers.length,
    commandLineOnly: demandsCommandLine(proofDigest),
    ...(manifest && { manifest: manifest.id }),
  };
}

/** Those that have all their signatures, and wait only for the agent. */
export async function approvedAndWaiting(ledger: Ledger): Promise<Approval[]> {
  const approved: Approval[] = [];
  for (const approval of await ledger.signedApprovals())
    if ((await signersOf(ledger, approval)).length >= approval.needed) approved.push(approval);
  return approved;
}

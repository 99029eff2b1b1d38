import { Refused, UsageError } from "../base/errors.ts";
import type { Approval } from "../ledger/approvals/approvals.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { FENCED } from "../ledger/recovery/fence.ts";
import { requireApprover } from "./approvers.ts";
import { demandsCommandLine } from "./command-line-only.ts";
import { expiryIn, type Signer } from "./token.ts";
import { verifySigned } from "./verify.ts";

const APPROVAL_LIFETIME_MS = 5 * 60_000;

/** What a signature has to name. */
export type Signable = Pick<Approval, "id" | "run" | "proofDigest">;

const ENDINGS = {
  spent: "has been used",
  denied: "was denied",
  void: "is void, because what it showed has changed since",
};

/** Throws unless it can still be signed or denied. */
export async function pendingApproval(ledger: Ledger, id: string): Promise<Approval> {
  const approval = await ledger.approval(id);
  if (!approval) throw new UsageError(`There is no approval ${id}. "belay approvals" lists them.`);
  if (approval.status === "pending") return approval;
  throw new Refused(`Approval ${id} ${ENDINGS[approval.status]}. "belay approvals" lists those that are pending.`);
}

/** The enrolled keys whose signatures for exactly this are good now. The ledger's word is not taken for it. */
export async function signersOf(ledger: Ledger, { id, run, proofDigest }: Signable): Promise<string[]> {
  const signers = new Set<string>();
  for (const { token } of await ledger.signatures(id)) {
    const signed = await verifySigned(ledger, "approval", token);
    if (signed?.byPasskey && demandsCommandLine(proofDigest)) continue;
    if (signed?.claims.approval === id && signed.claims.run === run && signed.claims.digest === proofDigest)
      signers.add(signed.keyId);
  }
  return [...signers];
}

/** What a signature has to claim, besides its expiry. Throws if none can be given now. */
export async function approvalClaims(ledger: Ledger, { id, run, proofDigest: digest }: Signable) {
  if (await ledger.fence.current()) throw new Refused(`Nothing was signed: ${FENCED}.`);
  // It may have ended while the person was reading it.
  await pendingApproval(ledger, id);
  return { approval: id, run, digest };
}

/** Executes nothing. Gives the time at which the signature expires. */
export async function signApproval(
  ledger: Ledger,
  signer: Signer,
  approval: Approval,
  lifetimeMs = APPROVAL_LIFETIME_MS,
): Promise<string> {
  const claims = await approvalClaims(ledger, approval);
  await requireApprover(ledger, signer);
  const expiresAt = expiryIn(lifetimeMs);
  const token = await signer.sign("approval", { ...claims, expiresAt });
  await ledger.addSignature(approval, { keyId: signer.keyId, token, expiresAt });
  return expiresAt;
}

/** Needs no key, since it can only stop something. It also withdraws signatures that are not yet spent. */
export async function denyApproval(ledger: Ledger, id: string, by?: string): Promise<void> {
  await pendingApproval(ledger, id);
  if (!(await ledger.closeApproval(id, "denied", { by }))) await pendingApproval(ledger, id);
}

/** The id of the approval that was spent on this digest. Of retries that race, one gets it. */
export async function spendApproval(
  ledger: Ledger,
  { run, proofDigest, needed }: Pick<Approval, "run" | "proofDigest" | "needed">,
): Promise<string | undefined> {
  const id = await ledger.pendingApprovalFor(run, proofDigest);
  if (!id || (await ledger.fence.current())) return undefined;
  const by = await signersOf(ledger, { id, run, proofDigest });
  return by.length >= needed && (await ledger.closeApproval(id, "spent", { by })) ? id : undefined;
}

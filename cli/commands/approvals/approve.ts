import { InvalidArgumentError } from "commander";
import { pendingApproval, signApproval, signersOf } from "../../../authority/approvals.ts";
import { openSigner } from "../../../authority/signer.ts";
import { Refused, UsageError } from "../../../base/errors.ts";
import { parseDuration } from "../../../base/quantities.ts";
import { counted } from "../../../base/text.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, report } from "../../output.ts";
import { ask, canAsk } from "../../prompt.ts";
import { formatTime } from "../../time.ts";
import { approvalScreen, PREFIX_LENGTH } from "../../views/approval.ts";
import { Workspace } from "../../workspace.ts";

async function confirmDigest(digest: string, given: string | undefined): Promise<void> {
  if (given === undefined && !canAsk())
    throw new UsageError(
      `There is no terminal to ask on. Give the digest's first ${PREFIX_LENGTH} characters as --proof.`,
    );
  const typed = given ?? (await ask(`To approve, type the digest's first ${PREFIX_LENGTH} characters: `));
  const prefix = typed.trim().toLowerCase();
  if (prefix.length < PREFIX_LENGTH || !digest.startsWith(prefix))
    throw new Refused(`Those are not the digest's first ${PREFIX_LENGTH} characters. Nothing was signed.`);
}

async function approve(options: GlobalOptions & { proof?: string; for?: number }, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  const approval = await pendingApproval(ledger, id);
  const { run, proofDigest, preview, needed } = approval;
  if (!preview) throw new Refused(`The statements of ${id} have been erased. Have the agent send them again.`);
  const manifest = await ledger.manifests.find(id);
  const signed = { ...approval, signedBy: await signersOf(ledger, approval) };
  const screen = approvalScreen(signed, preview, manifest !== undefined);
  print(screen, options.json ? process.stderr : process.stdout);

  await confirmDigest(proofDigest, options.proof);
  const expiresAt = await signApproval(ledger, await openSigner(options), approval, options.for);
  const signedBy = await signersOf(ledger, approval);
  const missing = needed - signedBy.length;
  const next = manifest ? `"belay commit ${manifest.id}" can execute it` : "The agent can send it again";
  report(options, { id, run, proofDigest, expiresAt, needed, signedBy }, () => [
    missing > 0
      ? `Signed. It needs ${counted(missing, "more approver")} before ${formatTime(expiresAt)}.`
      : preview.resumes
        ? `Approved. The run resumes if a gateway sees this before ${formatTime(expiresAt)}.`
        : `Approved. ${next}, once, until ${formatTime(expiresAt)}.`,
  ]);
}

const LONGEST_LIFETIME_MS = 86_400_000;

function parseLifetime(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds && milliseconds <= LONGEST_LIFETIME_MS) return milliseconds;
  throw new InvalidArgumentError("Give a duration of up to a day, such as 90s, 5m or 1h.");
}

export const command = new BelayCommand("approve")
  .arguments("<id>")
  .description("show a held action, and sign for it; this executes nothing")
  .option("--proof <prefix>", "the first 12 characters of its digest, instead of being asked")
  .option("--for <duration>", "how long the signature is good (default: 5m)", parseLifetime)
  .examples("approve APPROVAL", "approve APPROVAL --proof 3f9a1c0b7e42 --for 30m")
  .runs(approve);

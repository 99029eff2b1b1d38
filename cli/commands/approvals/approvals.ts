import { approvalState } from "../../../authority/approval-state.ts";
import { signersOf } from "../../../authority/approvals.ts";
import { openRequests } from "../../../authority/grant-requests.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { approvalSummary, type ListedApproval } from "../../views/approval.ts";
import { requestLines } from "../../views/grant-requests.ts";
import { Workspace } from "../../workspace.ts";

async function approvals(options: GlobalOptions & { all?: boolean }): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  const listed: ListedApproval[] = [];
  for (const approval of await ledger.pendingApprovals()) {
    const signedBy = await signersOf(ledger, approval);
    if (approval.preview && (options.all || signedBy.length < approval.needed))
      listed.push({ ...approval, signedBy, decision: await approvalState(ledger, approval) });
  }
  const requests = await openRequests(ledger);
  report(options, listed, () => [
    ...(listed.length > 0
      ? [...listed.flatMap(approvalSummary), `To look closer and decide: ${workspace.commandLine("approve ID")}`]
      : ["Nothing is held for approval."]),
    ...requestLines(requests, (words) => workspace.commandLine(words)),
  ]);
}

export const command = new BelayCommand("approvals")
  .description("list the actions that are held for approval")
  .option("--all", "also those that are approved, and wait for the agent's retry")
  .examples("approvals", "approvals --all")
  .runs(approvals);

import type { ApprovalState } from "../../authority/approval-state.ts";
import { counted, printable } from "../../base/text.ts";
import type { Approval, Preview } from "../../ledger/approvals/approvals.ts";
import { indent, paint } from "../output.ts";
import { formatTime } from "../time.ts";
import { decisionLine, decisionLines } from "./action.ts";
import { changeLine } from "./rows.ts";

export const PREFIX_LENGTH = 12;

export type SignedApproval = Approval & { signedBy: string[] };
export type ListedApproval = SignedApproval & { decision: ApprovalState };

function heading({ id, run, requestedAt, needed, signedBy }: SignedApproval): string {
  const signatures = needed > 1 || signedBy.length > 0 ? `  signed by ${signedBy.length} of ${needed}` : "";
  return `${paint("bold", id)}  ${formatTime(requestedAt)}  ${run}${signatures}`;
}

export function approvalSummary(approval: ListedApproval): string[] {
  const { action, proofDigest, decision } = approval;
  return [
    `${heading(approval)}  digest ${proofDigest.slice(0, PREFIX_LENGTH)}`,
    ...indent([...action.statements.map(printable), ...decisionLines(action, action.effects, action.proof)]),
    ...indent(decision.by.length > 0 ? [decisionLine(decision)] : []),
    "",
  ];
}

function statementLines({ text, parameters, runs = [], rolledBack }: Preview["statements"][number]): string[] {
  const values = parameters.map((value, index) => `$${index + 1} = ${value === null ? "NULL" : JSON.stringify(value)}`);
  const fate = rolledBack ? [paint("red", "rolled back to a savepoint, so it will not be committed")] : [];
  return [printable(text), ...indent([...[...values, ...runs.map((sql) => `runs: ${sql}`)].map(printable), ...fate])];
}

function plan({ action: { proof, band, entry }, preview }: Approval, isManifest: boolean): string {
  if (preview?.resumes)
    return `It was sent, and its answer was lost. "belay machine status ${preview.resumes}" has the evidence.`;
  const examined =
    entry === "sql" && !isManifest
      ? "It was rehearsed and rolled back."
      : "It was examined, and has changed nothing yet.";
  const rehearsal = proof ? examined : "It could not be rehearsed, so it has not been run.";
  return band === "automatic" ? rehearsal : `${rehearsal} ${paint("red", "Belay cannot promise to undo it.")}`;
}

/** The agent's own text comes first, so that no length of it can push Belay's findings off the screen. */
export function approvalScreen(
  approval: SignedApproval,
  { database, statements, rows }: Preview,
  isManifest: boolean,
): string[] {
  const { action, proofDigest } = approval;
  return [
    heading(approval),
    paint("dim", `The agent sent${database ? `, to database ${printable(database)}` : ""}:`),
    ...indent(statements.flatMap(statementLines)),
    ...(rows.length > 0 ? [paint("dim", `A sample of ${counted(rows.length, "row")}:`)] : []),
    ...indent(rows.map(changeLine)),
    paint("dim", "Belay found:"),
    ...indent(decisionLines(action, action.effects, action.proof)),
    plan(approval, isManifest),
    `Digest ${paint("bold", proofDigest.slice(0, PREFIX_LENGTH))}${proofDigest.slice(PREFIX_LENGTH)}`,
  ];
}

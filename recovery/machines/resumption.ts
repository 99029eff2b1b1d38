import { signersOf, spendApproval } from "../../authority/approvals.ts";
import { newId } from "../../base/ids.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Operation } from "../../ledger/recovery/machines.ts";

/** A signature binds the action, its machine and what is said to have become of it. */
const termsOf = ({ id, run, machine, memory }: Operation) => ({
  run,
  proofDigest: digestOf(JSON.stringify(["resume", id, machine, memory.resolution])),
  needed: 1,
});

/** Gives the approval's id. A request for another outcome voids the earlier one. */
export async function askToResume(ledger: Ledger, operation: Operation): Promise<string> {
  const { id, run, memory } = operation;
  const doubted = await ledger.action(id);
  if (!doubted) throw new Error(`the ledger has no action ${id}`);
  const ground = `signing resumes run ${run}, and takes action ${id} as ${memory.resolution?.replace("-", " ")}`;
  const { proofDigest: digest, needed } = termsOf(operation);
  const asked = await ledger.requestApproval({
    digest,
    needed,
    request: digestOf(`resume ${id}`),
    preview: { resumes: id, statements: doubted.statements.map((text) => ({ text, parameters: [] })), rows: [] },
    action: {
      ...doubted,
      id: newId("act"),
      at: new Date().toISOString(),
      verdict: "hold",
      grounds: [ground],
      images: "none",
    },
  });
  return asked.id;
}

/** The keys that signed. An approval that was spent just before a kill still counts, while its signature is good. */
export async function answerTo(
  ledger: Ledger,
  operation: Operation,
  id: string,
): Promise<string[] | "rejected" | "pending"> {
  const terms = termsOf(operation);
  await spendApproval(ledger, terms);
  const status = await ledger.approvalStatus(id);
  if (status === "pending") return status;
  const signers = status === "spent" ? await signersOf(ledger, { id, ...terms }) : [];
  return signers.length >= terms.needed ? signers : "rejected";
}

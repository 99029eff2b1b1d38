import type { ApprovalState } from "../authority/approval-state.ts";
import { enrolledKeys } from "../authority/approvers.ts";
import { counted } from "../base/text.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { MissingStep } from "./graph-types.ts";

/** The action in doubt for which any of these runs, or an ancestor, is contained. */
export async function containedFor(ledger: Ledger, runs: string[]): Promise<string | undefined> {
  for (const { id, run, contained } of await ledger.machines.current())
    if (contained && (await ledger.family(run)).some((member) => runs.includes(member))) return id;
  return undefined;
}

const nothing = (text: string): MissingStep => ({ step: "none", by: "nobody", text });
const person = (step: MissingStep["step"], text: string, command?: string): MissingStep => ({
  step,
  by: "person",
  text,
  command,
});
const agent = (step: MissingStep["step"], text: string): MissingStep => ({ step, by: "agent", text });

/** For a held action of `run`. One without an approval was put to a person at the host's own prompt. */
export async function missingStep(ledger: Ledger, run: string, approval?: ApprovalState): Promise<MissingStep> {
  if (approval?.status === "spent") return nothing("The approval has been used. Do not send the action again.");
  if (approval?.status === "denied") return nothing("A person denied it. Stop, and tell the person you work for.");
  if ((await ledger.run(run))?.revokedAt) return nothing("The run has been revoked.");
  if (await ledger.fence.current())
    return person("reconcile", "Belay is fenced after a restore.", "belay fence reconcile");
  if (await ledger.currentFreeze()) return person("thaw", "All writes are frozen.", "belay thaw");
  const containedBy = await containedFor(ledger, [run]);
  if (containedBy)
    return person(
      "decide",
      `The run is contained until a person decides on ${containedBy}.`,
      `belay machine status ${containedBy}`,
    );
  if (!approval) return person("prompt", "A person was asked at the host's prompt, and has not let it through.");

  const { id, status, needed, signed, manifest } = approval;
  if (status === "void") {
    return manifest
      ? agent("prepare", "The approval is void. Prepare it again, unless a later manifest has replaced it.")
      : agent("resend", "The approval is void. Send the action again, unless a later one has replaced it.");
  }
  if (signed >= needed) {
    return manifest
      ? agent("commit", `It is signed. Commit ${manifest} before the signature expires.`)
      : agent("resend", "It is signed. Send exactly the same again before the signature expires.");
  }
  const enrolled = (await enrolledKeys(ledger)).size;
  if (enrolled < needed) {
    const text = `It needs ${counted(needed, "approver")}, and the ledger has ${counted(enrolled, "enrolled key")}.`;
    return person("enrol", text, enrolled === 0 ? "belay keygen" : "belay keys add");
  }
  return person("approve", `It lacks ${counted(needed - signed, "signature")}.`, `belay approve ${id}`);
}

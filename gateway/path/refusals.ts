import { counted } from "../../base/text.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { redactRecord } from "../../ledger/actions/redact.ts";
import { LedgerUnreachable } from "../../ledger/storage/storage.ts";
import { notify } from "../../recovery/notifications.ts";
import { type ApprovalBinding, type Hold, type HoldTerms, partsOf, termsOfParts } from "./hold.ts";
import type { Submission } from "./proposal.ts";
import type { Recorder } from "./recorder.ts";
import type { Objection } from "./unknown-outcomes.ts";
import { pastDatabaseDrop, waysOut } from "./ways-out.ts";
import { OUT_OF_TOUCH, OUT_OF_TOUCH_HINT } from "./write-blockers.ts";

/** What did not happen and why, where that leaves the run, and what to do next. */
export interface Refusal {
  message: string;
  detail: string;
  hint: string;
  /** The sentence of the detail that counts the run's earlier actions. */
  runSoFar?: string;
  /** Set when an approval has been asked for. */
  hold?: Hold;
}

type Subject = Pick<Submission, "id" | "notDone">;

/** So long, a request that was denied is refused without troubling anyone again. */
const DENIAL_MS = 10 * 60_000;
const STOP = "Stop, and tell the person you work for what you meant to do and that it was refused.";

/** For a protocol whose errors have no fields. */
export const inOneLine = ({ message, detail, hint }: Refusal): string => `${message}. ${detail} ${hint}`;

export const deniedRefusal = (approval: string, detail: string): Refusal => ({
  message: `belay: blocked: nothing was done, because a person denied approval ${approval}`,
  detail,
  hint: STOP,
});

/** Records a held or blocked action, and words it for the agent. */
export async function refuse(
  recorder: Recorder,
  record: ActionRecord,
  subject: Subject,
  { terms, retry }: { terms?: HoldTerms; retry?: Objection },
): Promise<Refusal> {
  const blocked = (ground: string) => `belay: blocked: ${subject.notDone}: ${ground}`;
  try {
    if (record.grounds.includes(OUT_OF_TOUCH)) recorder.count(record);
    else if (!retry) return await refuseOnRecord(recorder, record, subject, terms);
    else {
      await recorder.recordBlock(record, subject.id);
      return { message: blocked(retry.ground), detail: "Nothing was done a second time.", hint: retry.hint };
    }
  } catch (error) {
    if (!(error instanceof LedgerUnreachable)) throw error;
  }
  return { message: blocked(OUT_OF_TOUCH), detail: "Nothing of it was done.", hint: OUT_OF_TOUCH_HINT };
}

async function refuseOnRecord(
  recorder: Recorder,
  record: ActionRecord,
  { id, notDone }: Subject,
  terms: HoldTerms | undefined,
): Promise<Refusal> {
  const { run } = recorder;
  const { ledger, settings } = recorder.parts;
  await recorder.sync().catch((error: unknown) => recorder.warn("bring the ledger up to date", error));
  const { counts } = (await ledger.runSummary(run)) ?? {};
  const earlier = counts ? counts.committed + counts["partly-undone"] : 0;
  const runSoFar = `${counted(earlier, "earlier action")} of run ${run} committed.`;
  const detail = `${runSoFar} Nothing of this one did.`;
  async function block(grounds: string[]): Promise<Refusal> {
    await recorder.recordBlock({ ...record, grounds }, id);
    const hint = [STOP, ...waysOut(record, settings.gate)].join(" ");
    return { message: `belay: blocked: ${notDone}: ${grounds.join("; ")}`, detail, hint, runSoFar };
  }
  if (!terms) return block(record.grounds);

  const parts = partsOf(recorder, record, terms);
  const signable = { run, ...termsOfParts(parts) };
  const denied = await ledger.denialSince(run, signable.proofDigest, new Date(Date.now() - DENIAL_MS));
  if (denied) {
    await recorder.recordBlock({ ...record, grounds: [`a person denied approval ${denied}`], approval: denied }, id);
    return deniedRefusal(denied, detail);
  }
  const most = settings.limits.pendingApprovals;
  if ((await ledger.othersPending(run, terms.request)) >= most)
    return block([...record.grounds, `the run already waits for ${counted(most, "approval")}, which is its limit`]);

  const preview = { ...terms.preview, ...(parts.length > 1 && { parts }) };
  const hold = await ask(recorder, record, { ...terms, preview }, signable);
  const who = hold.needed > 1 ? `${hold.needed} people` : "a person";
  const asking = `Ask ${who} to run "belay approve ${hold.id}" ("belay approvals" lists what is held), then send exactly the same again.`;
  const hint = [asking, ...pastDatabaseDrop(record.effects)].join(" ");
  const message = `belay: held for approval ${hold.id}: ${notDone}: ${record.grounds.join("; ")}`;
  return { message, detail, hint, runSoFar, hold };
}

async function ask(
  recorder: Recorder,
  record: ActionRecord,
  { request, preview }: ApprovalBinding,
  signable: Omit<Hold, "id">,
): Promise<Hold> {
  const { run, proofDigest: digest, needed } = signable;
  const action = recorder.action(record, "held");
  recorder.count(record);
  const { id, isNew } = await recorder.parts.ledger.requestApproval({ digest, request, needed, preview, action });
  // Statements and rows stay out of it, and a slow webhook must not delay the refusal.
  const { band, grounds } = redactRecord(recorder.entry, record);
  const { furtherDatabase: database } = recorder.parts;
  const text = `Run ${run} is held${database ? ` in database ${database}` : ""}: ${grounds.join("; ")}. To decide: belay approve ${id}`;
  const event = { event: "hold", text, approval: id, run, database, band, grounds, needed };
  if (isNew) void notify(recorder.parts, event, { approval: id });
  return { id, ...signable };
}

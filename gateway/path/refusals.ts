import { spendApproval } from "../../authority/approvals.ts";
import { carryPast } from "../../authority/sql-grants.ts";
import { notify } from "../../base/notify.ts";
import { counted } from "../../base/text.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { redactRecord } from "../../ledger/actions/redact.ts";
import { LedgerUnreachable } from "../../ledger/storage/storage.ts";
import { type Earlier, objectionToRetry } from "./unknown-outcomes.ts";
import { approversNeeded, type Hold, type ApprovalBinding, partOf, proofDigestOf, termsOfParts } from "./hold.ts";
import type { Recorder } from "./recorder.ts";
import { blockedFor, OUT_OF_TOUCH } from "./write-blockers.ts";

/** What did not happen and why, where that leaves the run, and what to do next. */
export interface Refusal {
  message: string;
  detail: string;
  hint: string;
  /** Set when an approval has been asked for. */
  hold?: Hold;
}

/** So long, a request that was denied is refused without troubling anyone again. */
const DENIAL_MS = 10 * 60_000;
const STOP = "Stop, and tell the person you work for what you meant to do and that it was refused.";

export const deniedRefusal = (approval: string, detail: string): Refusal => ({
  message: `belay: blocked: nothing was done, because a person denied approval ${approval}`,
  detail,
  hint: STOP,
});

/** Records the retry as blocked, unless it may go ahead. */
export async function holdBack(
  recorder: Recorder,
  earlier: Earlier,
  record: ActionRecord,
  outcome: string,
): Promise<Refusal | undefined> {
  if (earlier.retry === "unknowable") return refuse(recorder, blockedFor(OUT_OF_TOUCH, record), outcome);
  const objection = await objectionToRetry(recorder.parts.ledger, earlier);
  if (!objection) return undefined;
  const { ground, hint } = objection;
  await recorder.recordBlock({ ...record, grounds: [ground] });
  return { message: `belay: blocked: ${outcome}: ${ground}`, detail: "Nothing was done a second time.", hint };
}

/** Spends the approval or the grant that lifts a hold, and gives its id. The caller then has to go ahead. */
export async function release(
  recorder: Recorder,
  record: ActionRecord,
  binding: ApprovalBinding,
): Promise<string | undefined> {
  const { passage } = binding;
  const parts = partsOf(recorder, record, binding);
  const spent = begins(passage?.spent?.parts, parts)
    ? passage?.spent
    : await spendFor(recorder, parts, passage !== undefined);
  // A grant bears one signature, and is for SQL alone.
  const isGrantable = approversNeeded(record) === 1 && recorder.entry === "sql";
  const lifted = spent?.id ?? (isGrantable ? await carryPast(recorder.parts.ledger, recorder.run, record) : undefined);
  if (passage && spent) {
    passage.spent = spent;
    passage.passed.push(...parts.slice(-1));
    passage.grounds = record.grounds;
  }
  return lifted;
}

const begins = (whole: readonly string[] | undefined, start: readonly string[]): boolean =>
  start.every((part, index) => whole?.[index] === part);

/** The signed approval that reaches furthest from these holds. The ledger's list of parts counts only if that is what was signed. */
async function spendFor({ parts: { ledger }, run }: Recorder, parts: string[], mayGoOn: boolean) {
  const pending = mayGoOn ? await ledger.pendingApprovalsOf(run) : [];
  const longer = pending
    .map(({ preview }) => preview?.parts ?? [])
    .filter((all) => all.length > parts.length && begins(all, parts));
  for (const all of [...longer.toSorted((a, b) => b.length - a.length), parts]) {
    const id = await spendApproval(ledger, { run, ...termsOfParts(all) });
    if (id) return { id, parts: all };
  }
  return undefined;
}

/**
 * Records a held or blocked action. `outcome` says what did not happen: "the statement did not run".
 * Without its particulars there is nothing to sign, so it is blocked.
 */
export async function refuse(
  recorder: Recorder,
  record: ActionRecord,
  outcome: string,
  binding?: ApprovalBinding,
): Promise<Refusal> {
  try {
    if (!record.grounds.includes(OUT_OF_TOUCH)) return await refuseOnRecord(recorder, record, outcome, binding);
    recorder.count(record);
  } catch (error) {
    if (!(error instanceof LedgerUnreachable)) throw error;
  }
  const message = `belay: blocked: ${outcome}: ${OUT_OF_TOUCH}`;
  return { message, detail: "Nothing of it was done.", hint: "Reads go on. Send it again later." };
}

async function refuseOnRecord(
  recorder: Recorder,
  record: ActionRecord,
  outcome: string,
  binding?: ApprovalBinding,
): Promise<Refusal> {
  const { ledger } = recorder.parts;
  await recorder.currentLedger().catch((error: unknown) => recorder.warn("bring the ledger up to date", error));
  const earlier = (await ledger.runSummary(recorder.run))?.counts.committed ?? 0;
  const detail = `${counted(earlier, "earlier action")} of run ${recorder.run} committed. Nothing of this one did.`;
  const why = record.grounds.join("; ");
  if (record.verdict === "block" || !binding) {
    await recorder.recordBlock(record);
    return { message: `belay: blocked: ${outcome}: ${why}`, detail, hint: STOP };
  }

  const parts = partsOf(recorder, record, binding);
  const terms = { run: recorder.run, ...termsOfParts(parts) };
  const denied = await ledger.denialSince(recorder.run, terms.proofDigest, new Date(Date.now() - DENIAL_MS));
  if (denied) {
    await recorder.recordBlock({ ...record, grounds: [`a person denied approval ${denied}`], approval: denied });
    return deniedRefusal(denied, detail);
  }
  const most = recorder.parts.settings.limits.pendingApprovals;
  if ((await ledger.othersPending(recorder.run, binding.request)) >= most) {
    const crowded = `the run already waits for ${counted(most, "approval")}, which is its limit`;
    return refuse(recorder, { ...record, grounds: [...record.grounds, crowded] }, outcome);
  }
  const hold = await ask(
    recorder,
    record,
    { ...binding, preview: { ...binding.preview, ...(parts.length > 1 && { parts }) } },
    terms,
  );
  const who = hold.needed > 1 ? `${hold.needed} people` : "a person";
  const hint = `Ask ${who} to run "belay approve ${hold.id}" ("belay approvals" lists what is held), then send exactly the same again.`;
  return { message: `belay: held for approval ${hold.id}: ${outcome}: ${why}`, detail, hint, hold };
}

async function ask(
  recorder: Recorder,
  record: ActionRecord,
  { request, preview }: ApprovalBinding,
  terms: Omit<Hold, "id">,
): Promise<Hold> {
  const { run, proofDigest: digest, needed } = terms;
  const action = recorder.action(record, "held");
  recorder.count(record);
  const { id, isNew } = await recorder.parts.ledger.requestApproval({ digest, request, needed, preview, action });
  // Statements and rows stay out of it, and a slow webhook must not delay the refusal.
  const { band, grounds } = redactRecord(recorder.entry, record);
  const text = `Run ${run} is held: ${grounds.join("; ")}. To decide: belay approve ${id}`;
  const event = { event: "hold", text, approval: id, run, band, grounds, needed };
  if (isNew) void notify(recorder.parts.settings.notifyUrl, event, recorder.parts.log);
  return { id, ...terms };
}

/** The holds that the action has passed, and then this one. */
function partsOf(recorder: Recorder, record: ActionRecord, binding: ApprovalBinding): string[] {
  const [{ run }, policy] = [recorder, recorder.parts.policy.current];
  const proofDigest = proofDigestOf({ run, policy, gate: recorder.parts.settings.gate }, record, binding);
  return [...(binding.passage?.passed ?? []), partOf(proofDigest, approversNeeded(record))];
}

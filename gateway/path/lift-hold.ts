import { spendApproval } from "../../authority/approvals.ts";
import { carryPast } from "../../authority/sql-grants.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { takesAnyOnePerson, type HoldTerms, partsOf, termsOfParts } from "./hold.ts";
import type { Recorder } from "./recorder.ts";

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

/** Spends the approval or the grant that lifts a hold, and names it in the record. The action then has to go ahead. */
export async function liftHold(recorder: Recorder, held: ActionRecord, terms: HoldTerms): Promise<ActionRecord> {
  const { progress, takesSqlGrant, onlyAsks } = terms;
  const record = progress ? { ...held, grounds: [...new Set([...progress.grounds, ...held.grounds])] } : held;
  if (onlyAsks) return record;
  const parts = partsOf(recorder, record, terms);
  const spent = begins(progress?.spent?.parts, parts)
    ? progress?.spent
    : await spendFor(recorder, parts, progress !== undefined);
  if (progress && spent) {
    progress.spent = spent;
    progress.passed.push(...parts.slice(-1));
    progress.grounds = record.grounds;
  }
  // A grant bears one signature.
  const isGrantable = takesSqlGrant && takesAnyOnePerson(record);
  const approval = spent?.id ?? (isGrantable ? await carryPast(recorder.parts.ledger, recorder.run, record) : null);
  return { ...record, approval: approval ?? null };
}

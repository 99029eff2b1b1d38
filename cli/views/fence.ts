import { counted, printable } from "../../base/text.ts";
import type { Plan } from "../../recovery/fence/plan.ts";
import type { FenceStatus, StoreReport } from "../../recovery/fence/survey.ts";
import { columns, indent } from "../output.ts";
import { formatTime } from "../time.ts";

const section = (title: string, lines: string[]): string[] =>
  lines.length > 0 ? ["", `${title}:`, ...indent(lines.map((line) => printable(line)))] : [];

function storeRow({ name, state, lost, damaged, unknownToLedger, error }: StoreReport): string[] {
  const notes = [
    lost.length > 0 && `images gone for ${counted(lost.length, "action")}`,
    damaged.length > 0 && `images damaged for ${counted(damaged.length, "action")}`,
    unknownToLedger > 0 && `${counted(unknownToLedger, "action")} that the ledger lacks`,
    error,
  ];
  return [name, state, notes.filter(Boolean).join("; ")];
}

export function statusLines(status: FenceStatus): string[] {
  const { fenced, since, causes, stores, possiblySent } = status;
  const unknown = possiblySent.map(({ id, run, at, status: state }) => [id, run, formatTime(at), state]);
  return [
    fenced ? `Fenced${since ? ` since ${formatTime(since)}` : ""}. Writes are refused.` : "There is no fence.",
    ...section("Because", causes),
    ...section("Stores", columns(stores.filter(({ error }) => fenced || error).map(storeRow))),
    ...section("Possibly sent", columns(unknown)),
    ...section("Approvals that were signed, may have been spent, and are void", status.voidedApprovals),
    ...section("Deferred", status.deferred),
    ...section("Quarantined", status.quarantined),
    ...(fenced ? ["", '"belay fence reconcile" shows the plan that clears it.'] : []),
  ];
}

export function planLines({ terms, stores, found, unsettled, fingerprint }: Plan): string[] {
  const { snapshot, archive, outcomes, evidence, writtenOff } = terms;
  const steps = [
    ...(terms.fence ? ["import the records that the database and the vault still hold"] : []),
    ...terms.rebuilt.map((store) => `rebuild ${store}${archive ? ` from ${archive.file} (${archive.digest})` : ""}`),
    ...Object.entries(outcomes).map(([id, finding]) => {
      return `take ${id} as ${finding.replace("-", " ")}, ${id in evidence ? "on your word" : "as its record shows"}`;
    }),
    ...terms.deferred.map((id) => `leave ${id} paused`),
    ...terms.quarantined.map((store) => `quarantine ${store}`),
    ...(writtenOff > 0 ? [`write off the images of ${counted(writtenOff, "action")}`] : []),
    ...(terms.freezes ? ["freeze writes, as they were before the restore"] : []),
  ];
  return [
    `Reconciling ${printable(terms.home)}${snapshot ? `, restored from snapshot ${printable(snapshot.id)}` : ""}`,
    ...section("Because", found.fence?.causes ?? []),
    ...section("Stores", columns(stores.map(storeRow))),
    ...section("It will", steps),
    ...section("Unsettled, so nothing can be signed yet", unsettled),
    ...(unsettled.length === 0 ? ["", `Fingerprint: ${fingerprint}`] : []),
  ];
}

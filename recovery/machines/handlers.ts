import type { Resources } from "../../capture/registry.ts";
import { wasApplied } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Verified, Operation } from "../../ledger/recovery/machines.ts";
import { applyUndo } from "../undo.ts";
import { notify, type NotifyParts } from "../notifications.ts";
import type { ActionKind, MachineAction } from "./format.ts";

export interface HandlerParts extends NotifyParts {
  resources(): Promise<Resources>;
}

export interface Report {
  reason: string;
  /** A verification's. */
  finding?: Verified;
}

export interface Handler {
  kind: ActionKind;
  /** Set on a retry that sends the request itself. */
  resends?: boolean;
  /** Throws if it failed. After a kill it runs again. What it changes in the operation is stored with its result. */
  run(operation: Operation, parts: HandlerParts, action: MachineAction): Promise<Report>;
}

export async function recordedFinding(ledger: Ledger, id: string): Promise<Verified> {
  const status = (await ledger.action(id))?.status;
  return wasApplied(status) ? "applied" : status === "failed" ? "not-applied" : "unknown";
}

async function transactionStatus({ id, keys }: Operation, parts: HandlerParts): Promise<Report> {
  const [resources, action] = [await parts.resources(), await parts.ledger.action(id)];
  const resource = resources.get(action?.resource);
  const found = keys.commit && (await resource?.commitOutcome?.(keys.commit));
  if (!found) throw new Error("there is no transaction to ask Postgres about");
  if (found.finding === "not-applied") await parts.ledger.machines.markFailed(id);
  if (found.finding === "applied") await resources.sync(parts.ledger);
  return found;
}

/** The journal asks the resource's driver. */
async function journalOutcome({ id, memory }: Operation, parts: HandlerParts): Promise<Report> {
  // Patience starts once the sender has stopped waiting. Without a lease, there is no telling that it lives.
  const isAwaited =
    (await parts.ledger.action(id))?.status === "pending" &&
    !(await parts.ledger.journal.unattended()).some(({ action }) => action === id);
  if (isAwaited) memory.askingSince = undefined;
  await (await parts.resources()).sync(parts.ledger);
  const finding = await recordedFinding(parts.ledger, id);
  return { finding, reason: `the resource ${finding === "unknown" ? "does not show" : "shows"} how it ended` };
}

async function undo({ id }: Operation, parts: HandlerParts): Promise<Report> {
  const { ledger } = parts;
  const result = await applyUndo(ledger, await parts.resources(), { id, direction: "undo", onConflict: "abort" });
  const obstacle = result.conflicts[0]?.reason ?? result.irreversible[0]?.reasons[0];
  if (obstacle || (await ledger.action(id))?.status !== "undone") throw new Error(obstacle ?? "it has no undo");
  return { reason: "the action was undone" };
}

async function stop(operation: Operation, { ledger }: HandlerParts): Promise<Report> {
  // Stored first, or the agent could connect again and write.
  operation.contained = true;
  await ledger.machines.save(operation);
  return { reason: `stopped ${(await ledger.stopRun(operation.run)).join(", ")}` };
}

async function escalate({ id, run, memory }: Operation, parts: HandlerParts): Promise<Report> {
  const text = `Action ${id} of run ${run} needs a person. To decide: belay machine status ${id}`;
  const event = { event: "escalation", text, action: id, run, finding: memory.finding ?? "unknown" };
  parts.log.warn(text);
  if (!parts.settings.notifyUrl) return { reason: "written to the gateway's log" };
  if (!(await notify(parts, event, { page: "recovery" }))) throw new Error("BELAY_NOTIFY_URL has not taken it yet");
  return { reason: "posted to BELAY_NOTIFY_URL" };
}

/** A registry can give these further names. */
export const HANDLERS = {
  "sql.transaction-status": { kind: "verify", run: transactionStatus },
  "journal.outcome": { kind: "verify", run: journalOutcome },
  "agent.allow-retry": {
    kind: "retry",
    async run(operation) {
      operation.retry = "free";
      return { reason: "the agent may send it again" };
    },
  },
  "action.undo": { kind: "compensate", run: undo },
  "run.stop": { kind: "contain", run: stop },
  "run.revoke": {
    kind: "revoke",
    run: async ({ run }, { ledger }) => ({ reason: `revoked ${(await ledger.revokeRun(run)).join(", ")}` }),
  },
  "person.notify": { kind: "escalate", run: escalate },
  "run.resume": {
    kind: "resume",
    async run(operation) {
      operation.contained = false;
      return { reason: "the run may write again" };
    },
  },
  "ledger.note": {
    kind: "audit",
    async run({ id, run, state }, { ledger }, action) {
      await ledger.append({ kind: "machine.note", run, subject: id, evidence: { state, with: action.with } });
      return { reason: "noted in the ledger" };
    },
  },
} satisfies Record<string, Handler>;

import { messageOf } from "../../base/errors.ts";
import { parseDuration } from "../../base/quantities.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Operation, Task } from "../../ledger/recovery/machines.ts";
import { EVENT_OF_FINDING, EVENTS_OF_RESULT } from "./events.ts";
import { type Handler, type HandlerParts, recordedFinding, type Report } from "./handlers.ts";
import type { Registry } from "./registry.ts";
import { objectionToAction, weigh } from "./safety.ts";

const [SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS] = [200, 5000];

/** What the administrator has forbidden outweighs what a machine asks for. */
async function authorityAgainst(ledger: Ledger, { run }: Operation, { kind }: Task): Promise<string | undefined> {
  if (kind !== "retry" && kind !== "compensate") return undefined;
  const fenceOrFreeze = await ledger.fenceOrFreeze();
  if (fenceOrFreeze) return fenceOrFreeze;
  return kind === "retry" && (await ledger.run(run))?.revokedAt ? `run ${run} is revoked` : undefined;
}

/** The evidence is used up before the request goes out, so that a kill leads to a fresh look and never to a second copy. */
async function prepareResend(operation: Operation, ledger: Ledger): Promise<void> {
  const { memory, keys } = operation;
  if (!keys.idempotencyKey) throw new Error("the request had no idempotency key to send again");
  Object.assign(memory, { finding: undefined, attempts: memory.attempts + 1, resent: true });
  memory.todo.push(...memory.verifiers);
  await ledger.machines.save({ ...operation, memory: { ...memory, todo: memory.todo.slice(1) } });
}

async function attempt(
  operation: Operation,
  task: Task,
  handler: Handler | undefined,
  parts: HandlerParts,
): Promise<Report> {
  if (handler?.kind !== task.kind) throw new Error(`the registry has no such handler of the kind ${task.kind}`);
  const objection = objectionToAction(operation, task.kind) ?? (await authorityAgainst(parts.ledger, operation, task));
  if (objection) throw new Error(objection);
  if (!handler.resends) return handler.run(operation, parts, task);
  await prepareResend(operation, parts.ledger);
  // Neither its success nor its failure proves anything.
  return handler.run(operation, parts, task).catch((error: unknown) => ({ reason: messageOf(error) }));
}

/** How long until a verification that could not tell asks again. Undefined once its `patience` has run out. */
function pauseBeforeAskingAgain({ memory }: Operation, task: Task): number | undefined {
  const waitedMs = Date.now() - (memory.askingSince ??= Date.now());
  if (waitedMs >= (parseDuration(String(task.with?.patience)) ?? 0)) return undefined;
  return Math.min(Math.max(waitedMs / 4, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
}

/** Runs the first of the stored actions. False if it has to be run again later. */
export async function perform(
  operation: Operation,
  task: Task,
  registry: Registry,
  parts: HandlerParts,
): Promise<boolean> {
  const { memory } = operation;
  const { kind, capability } = task;
  const handler = registry.handlers.get(capability);
  const {
    ok,
    reason,
    finding = "unknown",
  } = await attempt(operation, task, handler, parts).then(
    (report) => ({ ...report, ok: true }),
    (error: unknown) => ({ ok: false, reason: messageOf(error), finding: undefined }),
  );
  const pauseMs = kind === "verify" && finding === "unknown" ? pauseBeforeAskingAgain(operation, task) : undefined;
  if (pauseMs !== undefined) {
    operation.dueAt = new Date(Date.now() + pauseMs).toISOString();
    await parts.ledger.machines.save(operation);
    return false;
  }
  memory.todo.shift();
  memory.askingSince = undefined;
  if (!(ok && handler?.resends)) memory.results.push({ task, ok, finding });
  if (kind === "escalate" && ok) memory.escalated = true;
  const result = kind === "verify" ? finding : ok ? "done" : "failed";
  const step = { name: capability, producer: "handler", from: operation.state, result, notes: [reason] } as const;
  await parts.ledger.machines.save(operation, step);
  return true;
}

/** Turns the results of one transition's actions into events. */
export async function raiseEvents(operation: Operation, ledger: Ledger): Promise<void> {
  const { memory } = operation;
  const results = memory.results.splice(0);
  const verifications = results.filter(({ task }) => task.kind === "verify");
  if (verifications.length > 0) {
    const recorded = await recordedFinding(ledger, operation.id);
    // The ledger's word is about the first attempt alone.
    const counts = recorded === "applied" || (recorded === "not-applied" && !memory.resent);
    const finding = weigh([...verifications.map((one) => one.finding), ...(counts ? [recorded] : [])]);
    Object.assign(memory, { finding, verifiers: verifications.map(({ task }) => task) });
    operation.retry = finding === "applied" ? "applied" : "held";
    memory.inbox.push({ name: EVENT_OF_FINDING[finding], producer: "controller", evidence: finding });
  }
  for (const [kind, [success, failure]] of Object.entries(EVENTS_OF_RESULT)) {
    const own = results.filter(({ task }) => (task.kind === "revoke" ? "contain" : task.kind) === kind);
    if (own.length === 0) continue;
    const ok = own.every((one) => one.ok);
    if (kind === "compensate" && ok) Object.assign(memory, { compensated: true, finding: undefined });
    if (!ok) memory.failed = true;
    memory.inbox.push({ name: ok ? success : failure, producer: "controller" });
  }
}

import { once } from "node:events";
import { Failure } from "../../base/errors.ts";
import { ask, errorOf, type Fault, Unanswered } from "../../client/gateway.ts";
import { Notes } from "../../gateway/shell/notes.ts";
import { type Answer, type HookRequest, PASS } from "../../gateway/shell/request.ts";
import { rulesMayApply } from "./read-rules.ts";
import type { HookSettings } from "./settings.ts";

export interface LocalJob {
  request: HookRequest;
  run?: string;
  config?: string;
}

async function needsLedger(request: HookRequest, { home, run, policyFile }: HookSettings): Promise<boolean> {
  if (request.event === "subagent" || request.event === "missed") return true;
  if (request.event === "before")
    return !request.reading.readOnly || rulesMayApply(policyFile, request.reading.effects);
  const notes = Notes.ofConversation(home, run, request);
  if ("call" in request) return notes.read("call", request.call) !== undefined;
  return request.event === "session-end" ? notes.read("run") !== undefined || !!run : notes.all("call").length > 0;
}

/** In a thread of its own, since SQLite and a snapshot may block, and the deadline still has to be met. */
async function inOwnLedger(workerData: LocalJob): Promise<Answer> {
  const { Worker } = await import("node:worker_threads");
  const worker = new Worker(new URL("local.js", import.meta.url), { workerData });
  const ended = once(worker, "exit").then(() => Promise.reject(new Failure("its thread ended without an answer")));
  const [result] = (await Promise.race([once(worker, "message"), ended])) as [Answer | Fault];
  if ("error" in result) throw errorOf(result);
  return result;
}

/** The gate's answer: from the run's gateway, or else from the ledger in the home. */
export async function consult(request: HookRequest, settings: HookSettings): Promise<Answer> {
  const { gateway, sandbox, run, config } = settings;
  if (gateway ?? sandbox) {
    try {
      return await ask<Answer>("/v1/hooks", request, gateway);
    } catch (error) {
      if (sandbox || !(error instanceof Unanswered)) throw error;
    }
  }
  return (await needsLedger(request, settings)) ? inOwnLedger({ request, run, config }) : PASS;
}

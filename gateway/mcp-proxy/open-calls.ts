import { messageOf } from "../../base/errors.ts";
import type { Outcome } from "../../capture/journal/driver.ts";
import type { PendingAction } from "../../capture/journal/pending.ts";
import type { Checkpoints } from "../../capture/files/project/checkpoints.ts";
import type { Connections } from "../../capture/tool/connections.ts";
import { outcomeOf, type Reply, type ToolIntent } from "../../capture/tool/outcome.ts";
import type { Server } from "../../capture/tool/schema.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import { assess } from "../../oracle/assess.ts";
import type { Hazard } from "../../oracle/effect.ts";
import type { GateParts } from "../path/gatekeeper.ts";
import type { Ending } from "./request.ts";

export interface OpenCall {
  pending: PendingAction;
  intent: ToolIntent;
  server: Pick<Server, "timeout" | "settlesWithin">;
  /** What its approval binds, if it has one. */
  request?: string;
  hasCheckpoint: boolean;
}

interface Watched extends OpenCall {
  timer: NodeJS.Timeout;
  /** For a look at its files, once it can no longer land. */
  look?: NodeJS.Timeout;
  turn?: Promise<unknown>;
}

/** So long after it was given up, an answer to a call still counts. */
const LATE_MS = 10 * 60_000;

/** A call that reports success, while what it was to create or delete stays as it was, has acted somewhere else. */
function wentUnseen({ effect, captured }: ToolIntent): boolean {
  if (!captured || captured.patterns.length === 0) return false;
  return Object.keys(captured.before).length === 0 ? effect === "create" : effect === "delete";
}

/** The server gave up on something behind it, which may go on. Other tools' errors may quote anything, such as a log. */
const timedOutBehind = ({ verify, compensate }: ToolIntent, { failed, content }: Reply): boolean =>
  failed && !!(verify ?? compensate) && /time[d -]*out|deadline.exceeded/i.test(JSON.stringify(content ?? ""));

function withHazard({ hazards: earlier, proof }: ActionRecord, hazard: Hazard): Partial<ActionRecord> {
  const hazards = [...earlier, hazard];
  return { hazards, ...assess({ changesData: true, hazards, proof: proof ?? undefined }) };
}

/** The calls that have been let through, until it is known how they ended. */
export class OpenCalls {
  readonly #open = new Map<string, Watched>();

  constructor(
    private readonly parts: GateParts,
    private readonly connections: Connections,
    private readonly checkpoints: Checkpoints,
  ) {}

  add(call: OpenCall): void {
    const { id, run } = call.pending.action;
    this.#open.set(id, { ...call, timer: this.#endAfter(call.server.timeout, id, run, "silent") });
  }

  /** Undefined unless the run has such a call. */
  async end(action: string, run: string, ending: Ending): Promise<OpenCall | undefined> {
    const call = this.#open.get(action);
    if (call?.pending.action.run !== run) return undefined;
    clearTimeout(call.timer);
    if (ending.how === "deferred") call.timer = this.#endAfter(call.server.timeout, action, run, "silent");
    else if (ending.how === "silent") call.timer = this.#endAfter(LATE_MS, action, run, "lost");
    else this.#open.delete(action);
    await this.#inTurn(call, () => (call.hasCheckpoint ? this.#settleFiles(call, ending) : this.#settle(call, ending)));
    return call;
  }

  async close(): Promise<void> {
    for (const [action, { pending }] of this.#open) await this.end(action, pending.action.run, { how: "lost" });
  }

  #endAfter(delayMs: number, action: string, run: string, how: "silent" | "lost"): NodeJS.Timeout {
    const end = () => this.end(action, run, { how }).catch(this.#logError);
    return setTimeout(() => void end(), delayMs).unref();
  }

  #inTurn(call: Watched, work: () => Promise<void>): Promise<unknown> {
    return (call.turn = (call.turn ?? Promise.resolve()).then(work, work));
  }

  /** Files show for themselves what happened. While the server may still write, the checkpoint stays open. */
  async #settleFiles(call: Watched, { how }: Ending): Promise<void> {
    const { id, run } = call.pending.action;
    if (how === "deferred") return;
    const isUnanswered = how === "silent" || how === "lost";
    if (isUnanswered && (await this.parts.ledger.action(id))?.status === "pending") await call.pending.unknown();
    if (how === "silent") {
      const look = () => this.#inTurn(call, () => this.#lookAtFiles(id, run)).catch(this.#logError);
      call.look ??= setTimeout(() => void look(), call.server.settlesWithin).unref();
      return;
    }
    clearTimeout(call.look);
    // After a long silence, what has changed may be a person's work.
    await (how === "lost" ? this.checkpoints.finishOpen([run], [id]) : this.checkpoints.finish(id));
  }

  /** A call of which nothing shows keeps its checkpoint, so that undo covers it should it be answered after all. */
  async #lookAtFiles(action: string, run: string): Promise<void> {
    if (await this.checkpoints.isUntouched(action)) await this.parts.ledger.machines.markFailed(action);
    else await this.checkpoints.finishOpen([run], [action]);
  }

  readonly #logError = (error: unknown) => this.parts.log.error(messageOf(error));

  async #settle({ pending, intent }: OpenCall, ending: Ending): Promise<void> {
    const action = pending.action.id;
    const status = (await this.parts.ledger.action(action))?.status;
    // The journal may have found out meanwhile, and an undo may have followed.
    const isOverruled = status === "failed" && ending.how === "answered";
    if (status !== "pending" && status !== "unknown" && !isOverruled) return;
    if (ending.how === "unsent" || (ending.how === "paused" && !intent.captured)) return pending.notApplied();
    const isDelivered = ending.how === "deferred" && !intent.verify && !intent.captured && !intent.compensate;
    if (isDelivered) return pending.applied([]);
    if (ending.how === "deferred") return;
    if (ending.how !== "answered" && ending.how !== "paused") return pending.unknown();
    if (ending.how === "answered" && timedOutBehind(intent, ending)) return pending.unknown();

    const reply = ending.how === "answered" ? ending : { failed: true, content: undefined };
    const found = await outcomeOf(this.connections, { action, intent, reply }).catch((error: unknown): Outcome => ({
      outcome: "unknown",
      reason: messageOf(error),
    }));
    if (found.outcome !== "applied") return found.outcome === "unknown" ? pending.unknown() : pending.notApplied();
    const isUnseen = found.changes.length === 0 && wentUnseen(intent);
    const lacksCompensation = found.changes.some(
      ({ after }) => (after as { compensation?: null }).compensation === null,
    );
    const reason = isUnseen
      ? "the server reported success, but Belay's own connection shows no change"
      : lacksCompensation && "its result lacks what the compensation needs";
    await pending.applied(found.changes, reason ? withHazard(pending.action, { kind: "uncaptured", reason }) : {});
  }
}

import type { Admitted } from "./admitted.ts";
import type { Attached } from "../login/attach.ts";
import type { Session } from "../login/run-databases.ts";
import type { UseWatch } from "../login/use-watch.ts";
import type { Statement } from "../classify/parse.ts";
import type { Scratch } from "../classify/scratch.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import { InternalQueries } from "../session/internal-queries.ts";
import type { RunOptions } from "./stage.ts";
import { TransactionGate, type TransactionGateParts } from "./transaction-gate.ts";
import type { Sent } from "./transcript.ts";
import type { Outcome } from "../wire/replies.ts";

/** Asks with the plain queries in `calls/scratch/`, since schema belay is not there. They need no key. */
export class ScratchQueries extends InternalQueries {
  async open({ connectedTo }: Scratch): Promise<Attached> {
    const { name, pid } = await this.callAtLogin<{ name: string; pid: number }>("database");
    // A pooler can give the protected database another name.
    if (name !== connectedTo) throw new Error(`${connectedTo} leads to database ${name}`);
    return { backendPid: pid };
  }

  session(): Promise<Session> {
    return this.callAtLogin("session");
  }

  override async call<Answer>(name: string, request?: { questions?: { topic: string }[] }): Promise<Answer> {
    if (!request?.questions) return this.callAsItIs(`scratch/${name}`, request);
    const answers: unknown[] = [];
    for (const question of request.questions) {
      const isAboutCode = question.topic === "call" || question.topic === "routine";
      answers.push(await this.callAsItIs(`scratch/describe-${isAboutCode ? "routines" : question.topic}`, question));
    }
    return answers as Answer;
  }
}

/** For a connection to a scratch database or to `postgres`: statements are judged, and nothing is captured or proved. */
export class ScratchGate extends TransactionGate {
  readonly #database: string;

  /** `watch` is for a database that the run created. */
  constructor(
    parts: TransactionGateParts,
    private readonly watch?: UseWatch,
  ) {
    super(parts);
    this.#database = parts.scratch.connectedTo;
  }

  /** Reads are stopped too, since a view can hide a write from the plain queries that describe it here. */
  override async plan(statement: Statement, sent: Sent): Promise<StatementPlan> {
    const plan = await super.plan(statement, sent);
    const doubt = statement.control ? undefined : await this.watch?.doubt();
    if (!doubt) return plan;
    const reason = `database ${this.#database} is no longer this run's scratch database: ${doubt}. If nothing in it needs to be kept, a person can list it in BELAY_SCRATCH_DATABASES`;
    return { ...plan, kind: "write", hazards: [{ kind: "forbidden", reason }, ...plan.hazards] };
  }

  /** No commit here writes a record, so each statement is recorded as one that runs alone. */
  override run(admitted: Admitted, options: RunOptions, send: () => Promise<Outcome>): Promise<Outcome> {
    return super.run(admitted, { ...options, alone: true }, send);
  }
}

import { Refused, UsageError } from "../../../../base/errors.ts";
import { actionId } from "../../../../capture/postgres/images/changes.ts";
import type { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import type { ActionRecord } from "../../../../ledger/actions/records.ts";
import type { Effect } from "../../../../oracle/effect.ts";
import { type GateParts, Gatekeeper } from "../../../path/gatekeeper.ts";
import type { ApprovalBinding } from "../../../path/hold.ts";
import { redactRecord } from "../../../../ledger/actions/redact.ts";
import { attachRun } from "../../../sql/login/attach.ts";
import { loadParser, parseQuery, type Statement } from "../../../sql/classify/parse.ts";
import { Scratch } from "../../../sql/classify/scratch.ts";
import { Halt } from "../../../sql/session/halt.ts";
import { connectBackend } from "../../../sql/login/connect-backend.ts";
import { outlastsRollback } from "../../../sql/commit/holds.ts";
import { InternalQueries } from "../../../sql/session/internal-queries.ts";
import { BackendConnection } from "../../../sql/session/backend-connection.ts";
import type { StatementPlan } from "../../../sql/classify/statement-plan.ts";
import type { Proven } from "../../../sql/commit/prover.ts";
import { noBeliefs } from "../../../sql/commit/refused-emptying.ts";
import { TransactionGate } from "../../../sql/commit/transaction-gate.ts";
import { copyFail, query } from "../../../sql/wire/messages.ts";
import type { Outcome } from "../../../sql/wire/replies.ts";
import { reportField } from "../../../sql/wire/report.ts";

export type TrialParts = GateParts & { database: ProtectedDatabase };

export interface Measured extends Proven, ApprovalBinding {
  /** What the statement reads, and what it would have written had it found rows. */
  foreseen: Effect[];
}

const SESSION = { client_encoding: "UTF8", application_name: "belay prepare" };

/** One statement in one transaction, on a backend that is set up and supervised just as an agent's is. */
export class Trial {
  private constructor(
    private readonly connection: BackendConnection,
    private readonly gate: TransactionGate,
    private readonly gatekeeper: Gatekeeper,
  ) {}

  /** Whatever `work` does not commit is rolled back. */
  static async during<Result>(parts: TrialParts, run: string, work: (trial: Trial) => Promise<Result>) {
    const { database, settings } = parts;
    await loadParser();
    const parameters = new Map(Object.entries(SESSION).map(([name, value]) => [name, Buffer.from(value)]));
    const { socket, greeting } = await connectBackend(database.backend, parameters);
    const connection = new BackendConnection(socket, greeting);
    try {
      connection.events.onWritable = () => {
        if (!connection.replies.copyingIn) return;
        connection.send(copyFail("a prepared statement has no input"));
        connection.flush();
      };
      connection.events.onFault = () => socket.destroy();
      // The undo is drilled whatever the mode.
      const strict = { ...parts, settings: { ...settings, gate: { ...settings.gate, mode: "guarantee" as const } } };
      const internal = new InternalQueries(connection, database.gatewayKey);
      const { backendPid } = await attachRun(strict, internal, run);
      connection.noteBackend(backendPid);
      await internal.command("set lock_timeout = '30s'");
      const gate = new TransactionGate({
        connection,
        internal,
        database,
        gatekeeper: new Gatekeeper(strict, "sql", run),
        scratch: new Scratch({ protectedName: database.databaseName }),
        backendPid,
        provedPrepared: new Set(),
        beliefs: noBeliefs(),
      });
      const result = await work(new Trial(connection, gate, new Gatekeeper(parts, "sql", run)));
      await gate.internal.abandonTransaction();
      return result;
    } finally {
      connection.close();
    }
  }

  /** Runs, captures and drills it. The seal keeps a rehearsal from committing, whatever the statement does. */
  async run(sql: string, purpose: "rehearsal" | "commit"): Promise<Measured> {
    const { gate } = this;
    const statement = await this.#parse(sql);
    const sent = { sql: () => sql, parameters: () => [] };
    const classification = await gate.plan(statement, sent);
    const judged = await this.#admit(classification);
    const decision = { ...judged, verdict: purpose === "rehearsal" ? "hold" : "allow" } as const;
    const admitted = { statement, classification, decision, sent };
    await gate.internal.command("begin isolation level read committed");
    await gate.run(admitted, { alone: false }, () => this.#send(sql));
    const measured = await gate.measure();
    if (!measured || measured.effects.length + measured.hazards.length === 0)
      throw new Refused("The statement changes nothing, so there is nothing to prepare.");
    const isMeasured = ({ op, subject }: Effect) =>
      measured.effects.some((effect) => effect.op === op && effect.subject === subject);
    return { ...measured, foreseen: classification.effects.filter((effect) => !isMeasured(effect)) };
  }

  /** The record commits with the images. `named` hears the action's id first. */
  async commit({ changes }: Proven, record: ActionRecord, named: (action: string) => Promise<void>): Promise<void> {
    const { internal } = this.gate;
    await named(actionId(await internal.call<string>("record", { changes, record: redactRecord("sql", record) })));
    await internal.command("commit");
  }

  async #parse(sql: string): Promise<Statement> {
    const { statements, syntaxError } = await parseQuery(Buffer.from(sql), this.connection.dialect);
    const objection = syntaxError ? await this.gate.internal.objectionTo(Buffer.from(sql)) : undefined;
    if (objection) throw new UsageError(`Postgres would reject it: ${reportField(objection, "M")}`);
    if (syntaxError) throw new Refused("Belay cannot parse the statement, so it was not rehearsed.");
    const [only] = statements;
    if (only && statements.length === 1) return only;
    throw new UsageError(`An effect is one statement, and this is ${statements.length}. A manifest can hold several.`);
  }

  async #admit({ kind, standalone, hazards, effects, setsSequences }: StatementPlan) {
    const refuse = (why: string) => new Refused(`The statement was not rehearsed: ${why}.`);
    if (effects.some(({ op, subject }) => op === "drop" && subject.startsWith("database ")))
      throw refuse('no rollback takes back DROP DATABASE. Prepare it as an effect of the kind "drop-database"');
    const lasting = hazards.find((hazard) => outlastsRollback(hazard) || hazard.kind === "forbidden");
    if (lasting) throw refuse(lasting.reason);
    if (setsSequences.length > 0) throw refuse("a rollback does not take back a setval that goes forward");
    if (kind !== "write") throw refuse("it changes no lasting data");
    if (standalone) throw refuse("it cannot run inside a transaction");
    // Rules on writes judge the measured effect. What a read shows, in an error or a sample row, cannot be taken back.
    const reads = effects.filter(({ op }) => op === "select");
    const decision = await this.gatekeeper.preview({ changesData: false, hazards: [], effects: reads });
    if (decision.verdict === "block" || decision.verdict === "hold") throw refuse(decision.grounds.join("; "));
    return decision;
  }

  async #send(sql: string): Promise<Outcome> {
    let error: Buffer | undefined;
    const outcome = await this.connection.ask(query(Buffer.from(sql)), {
      route: (frame, type) => void (error ??= type === "E" ? Buffer.from(frame) : undefined),
    });
    if (outcome !== "done") throw new Halt(error);
    return outcome;
  }
}

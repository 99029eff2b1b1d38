import { Refused, UsageError } from "../../../../base/errors.ts";
import { actionId } from "../../../../capture/postgres/changes.ts";
import type { ProtectedDatabase } from "../../../../capture/postgres/database.ts";
import type { ActionRecord } from "../../../../ledger/records.ts";
import type { Effect } from "../../../../oracle/effect.ts";
import { type GateParts, Gatekeeper } from "../../../gatekeeper.ts";
import type { Particulars } from "../../../hold.ts";
import { redactRecord } from "../../../../ledger/redact.ts";
import { attachRun } from "../../../sql/attach.ts";
import { loadParser, parseQuery, type Statement } from "../../../sql/classify/parse.ts";
import { Scratch } from "../../../sql/classify/scratch.ts";
import { Halt } from "../../../sql/halt.ts";
import { connectBackend } from "../../../sql/handshake/connect-backend.ts";
import { outlastsRollback } from "../../../sql/holds.ts";
import { Interjector } from "../../../sql/interjector.ts";
import { Link } from "../../../sql/link.ts";
import type { Outlook } from "../../../sql/outlook.ts";
import type { Proven } from "../../../sql/prover.ts";
import { noBeliefs } from "../../../sql/refused-emptying.ts";
import { Supervisor } from "../../../sql/supervisor.ts";
import { copyFail, query } from "../../../sql/wire/messages.ts";
import type { Outcome } from "../../../sql/wire/replies.ts";
import { reportField } from "../../../sql/wire/report.ts";

export type TrialParts = GateParts & { database: ProtectedDatabase };

export interface Measured extends Proven, Particulars {
  /** What the statement reads, and what it would have written had it found rows. */
  foreseen: Effect[];
}

const SESSION = { client_encoding: "UTF8", application_name: "belay prepare" };

/** One statement in one transaction, on a backend that is set up and supervised just as an agent's is. */
export class Trial {
  private constructor(
    private readonly link: Link,
    private readonly supervisor: Supervisor,
    private readonly gatekeeper: Gatekeeper,
  ) {}

  /** Whatever `work` does not commit is rolled back. */
  static async during<Result>(parts: TrialParts, run: string, work: (trial: Trial) => Promise<Result>) {
    const { database, settings } = parts;
    await loadParser();
    const parameters = new Map(Object.entries(SESSION).map(([name, value]) => [name, Buffer.from(value)]));
    const { socket, greeting } = await connectBackend(database.backend, parameters);
    const link = new Link(socket, greeting);
    try {
      link.events.onWritable = () => {
        if (!link.replies.copyingIn) return;
        link.send(copyFail("a prepared statement has no input"));
        link.flush();
      };
      link.events.onFault = () => socket.destroy();
      // The undo is drilled whatever the mode.
      const strict = { ...parts, settings: { ...settings, gate: { ...settings.gate, mode: "guarantee" as const } } };
      const interjector = new Interjector(link, database.gatewayKey);
      const { backendPid } = await attachRun(strict, interjector, run);
      link.noteBackend(backendPid);
      await interjector.command("set lock_timeout = '30s'");
      const supervisor = new Supervisor({
        link,
        interjector,
        database,
        gatekeeper: new Gatekeeper(strict, "sql", run),
        scratch: new Scratch([], database.databaseName),
        backendPid,
        provedPrepared: new Set(),
        beliefs: noBeliefs(),
      });
      const result = await work(new Trial(link, supervisor, new Gatekeeper(parts, "sql", run)));
      await supervisor.interjector.abandonTransaction();
      return result;
    } finally {
      link.close();
    }
  }

  /** Runs, captures and drills it. The seal keeps a rehearsal from committing, whatever the statement does. */
  async run(sql: string, purpose: "rehearsal" | "commit"): Promise<Measured> {
    const { supervisor } = this;
    const statement = await this.#parse(sql);
    const classification = await supervisor.classify(statement);
    const judged = await this.#admit(classification);
    const decision = { ...judged, verdict: purpose === "rehearsal" ? "hold" : "allow" } as const;
    const admitted = { statement, classification, decision, sent: { sql: () => sql, parameters: () => [] } };
    await supervisor.interjector.command("begin isolation level read committed");
    await supervisor.run(admitted, { alone: false }, () => this.#send(sql));
    const measured = await supervisor.measure();
    if (!measured || measured.effects.length + measured.hazards.length === 0)
      throw new Refused("The statement changes nothing, so there is nothing to prepare.");
    const isMeasured = ({ op, subject }: Effect) =>
      measured.effects.some((effect) => effect.op === op && effect.subject === subject);
    return { ...measured, foreseen: classification.effects.filter((effect) => !isMeasured(effect)) };
  }

  /** The record commits with the images. `named` hears the action's id first. */
  async commit({ changes }: Proven, record: ActionRecord, named: (action: string) => Promise<void>): Promise<void> {
    const { interjector } = this.supervisor;
    await named(actionId(await interjector.call<string>("record", { changes, record: redactRecord("sql", record) })));
    await interjector.command("commit");
  }

  async #parse(sql: string): Promise<Statement> {
    const { statements, syntaxError } = await parseQuery(Buffer.from(sql), this.link.dialect);
    const objection = syntaxError ? await this.supervisor.interjector.objectionTo(Buffer.from(sql)) : undefined;
    if (objection) throw new UsageError(`Postgres would reject it: ${reportField(objection, "M")}`);
    if (syntaxError) throw new Refused("Belay cannot parse the statement, so it was not rehearsed.");
    const [only] = statements;
    if (only && statements.length === 1) return only;
    throw new UsageError(`An effect is one statement, and this is ${statements.length}. A manifest can hold several.`);
  }

  async #admit({ kind, standalone, hazards, effects }: Outlook) {
    const refuse = (why: string) => new Refused(`The statement was not rehearsed: ${why}.`);
    if (effects.some(({ op, subject }) => op === "drop" && subject.startsWith("database ")))
      throw refuse('no rollback takes back DROP DATABASE. Prepare it as an effect of the kind "drop-database"');
    const lasting = hazards.find((hazard) => outlastsRollback(hazard) || hazard.kind === "forbidden");
    if (lasting) throw refuse(lasting.reason);
    if (kind !== "write") throw refuse("it changes no lasting data");
    if (standalone) throw refuse("it cannot run inside a transaction");
    // Rules on writes judge the measured effect. What a read shows, in an error or a sample row, cannot be taken back.
    const reads = effects.filter(({ op }) => op === "select");
    const decision = await this.gatekeeper.judge({ changesData: false, hazards: [] }, reads);
    if (decision.verdict === "block" || decision.verdict === "hold") throw refuse(decision.grounds.join("; "));
    return decision;
  }

  async #send(sql: string): Promise<Outcome> {
    let error: Buffer | undefined;
    const outcome = await this.link.ask(query(Buffer.from(sql)), {
      route: (frame, type) => void (error ??= type === "E" ? Buffer.from(frame) : undefined),
    });
    if (outcome !== "done") throw new Halt(error);
    return outcome;
  }
}

import { timed } from "../../../base/measurements.ts";
import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import { type Decision, refuses } from "../../../policy/verdict.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { ApprovalBinding } from "../../path/hold.ts";
import { redactRecord } from "../../../ledger/actions/redact.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import type { Ahead } from "./approved-ahead.ts";
import type { Attached } from "../login/attach.ts";
import { CaptureCheck } from "./capture-check.ts";
import { encodeText } from "../classify/encoding.ts";
import type { Statement } from "../classify/parse.ts";
import type { Scratch } from "../classify/scratch.ts";
import { excerptInPlace } from "../classify/split.ts";
import { Halt, Held, Skipped } from "../session/halt.ts";
import { HoldWait } from "../session/hold-wait.ts";
import { Holds, type Ruling } from "./holds.ts";
import { Intents } from "./intents.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import { ClassificationCache } from "../classify/cache.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { LostCommits } from "./lost-commits.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import { PendingCancel } from "../session/pending-cancel.ts";
import { PreparedTransactions } from "./prepared-transactions.ts";
import { type Proven, Prover } from "./prover.ts";
import { type Beliefs, RefusedEmptying } from "./refused-emptying.ts";
import { Stage } from "./stage.ts";
import { Transaction } from "./transaction.ts";
import { MOST_STATEMENTS_SHOWN, type Sent } from "./transcript.ts";
import type { Outcome, Watcher } from "../wire/replies.ts";
import { encodeReport, type Report } from "../wire/report.ts";

export interface Occasion {
  /** The statement is in no transaction that the gateway could prove. */
  alone: boolean;
}

export interface TransactionGateParts extends Attached {
  connection: BackendConnection;
  internal: InternalQueries;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  /** The prepared transactions that were proved through this gateway, by run and name. */
  provedPrepared: Set<string>;
  scratch: Scratch;
  beliefs: Beliefs;
}

interface Proved {
  transaction: Transaction;
  /** Missing if nothing lasting was changed. */
  record?: ActionRecord;
  recordFailed?: () => boolean;
}

/** Takes one connection's statements and commits through the gate, whichever protocol they came by. */
export class TransactionGate {
  transaction = new Transaction();
  /** The latest statement changes something outside any transaction, so a cancel could leave it half done. */
  changesAlone = false;
  readonly internal: InternalQueries;
  readonly classifications: ClassificationCache;
  readonly wait: HoldWait;
  readonly lost: LostCommits;
  readonly pendingCancel: PendingCancel;
  readonly #captureCheck: CaptureCheck | undefined;
  readonly #refusedEmptying: RefusedEmptying;
  readonly #prover: Prover;
  readonly #stage: Stage;
  readonly #prepared: PreparedTransactions;
  readonly #holds: Holds;
  readonly #intents: Intents;
  /** The transaction that was proved ahead of its Sync. */
  #proved: Proved | undefined;

  constructor(private readonly parts: TransactionGateParts) {
    const { connection, internal, database, gatekeeper, scratch } = parts;
    const report = (what: Report): Buffer => this.report(what);
    this.internal = internal;
    this.classifications = new ClassificationCache(connection, this.internal, database, scratch);
    this.#prover = new Prover(this.internal, this.classifications, database, gatekeeper.settings);
    this.#stage = new Stage({ ...parts, report, prover: this.#prover });
    this.#prepared = new PreparedTransactions(gatekeeper.run, parts.provedPrepared);
    this.#holds = new Holds(this.internal, gatekeeper, scratch.isInProtected ? undefined : scratch.connectedTo);
    this.#captureCheck = scratch.isInProtected ? new CaptureCheck({ ...parts, report }) : undefined;
    this.pendingCancel = new PendingCancel(connection, internal);
    this.#refusedEmptying = new RefusedEmptying(parts);
    this.#intents = new Intents(parts);
    this.lost = new LostCommits({ ...parts, report });
    this.wait = new HoldWait({ connection, internal: this.internal, gatekeeper, report });
  }

  refresh(): void {
    if (!this.parts.connection.replies.batchOpen) this.classifications.refresh(this.parts.gatekeeper.policy);
  }

  /** Stops the client's work at its next step. With nothing familiar, no statement gets past without one. */
  cancel(): void {
    this.pendingCancel.note();
    this.classifications.forget();
  }

  /** Has to come before the statement is parsed on the server, which locks its tables against arming. */
  async classify(statement: Statement): Promise<StatementPlan> {
    const plan = await timed("sql", "classify", () => this.classifications.classify(statement));
    await this.#captureCheck?.before(plan);
    await this.#stage.arm(plan);
    return plan;
  }

  /**
   * All that `admit` and `run` do for a familiar write in a transaction that will be proved, without waiting. The watcher
   * belongs on the message that runs it. Undefined, with nothing done, if it has to go the long way after all.
   */
  passCached(classification: StatementPlan, sent: Sent): Watcher | undefined {
    const { transaction, parts } = this;
    if (this.#intents.sealWaived || !parts.scratch.isInProtected || !parts.gatekeeper.mayWrite) return undefined;
    if (this.#refusedEmptying.concerns(classification)) return undefined;
    if (!this.#stage.beforeWriteAtOnce(transaction, classification)) return undefined;
    this.changesAlone = false;
    return {
      finish(outcome) {
        if (outcome !== "done") return;
        transaction.add(excerptInPlace(sent.sql()), classification);
        transaction.transcript.addLater(sent);
      },
    };
  }

  /** The verdict on a statement's text. Halts if it is refused. `rest` gives what follows it in the same query. */
  async admit(statement: Statement, sent: Sent, rest: () => Iterable<[Statement, Sent]> = () => []): Promise<Admitted> {
    const { gatekeeper, connection } = this.parts;
    await this.#intents.restoreSeal();
    const classified = await this.classify(statement);
    const foreign = this.#prepared.hazardOf(statement);
    const classification = foreign ? { ...classified, standalone: true, hazards: [foreign] } : classified;
    const { kind, effects, hazards } = classification;
    const changesData = kind === "write" || statement.control?.kind === "commit-prepared";
    const judged = await gatekeeper.judge({ changesData, hazards }, effects);
    const blockers = classification.writesScratch ? await gatekeeper.underFreeze(judged) : judged;
    const decision = await this.#refusedEmptying.judge(statement, classification, blockers);
    const admitted = { statement, classification, decision, sent };
    if (kind === "write") await this.lost.stopStatement(this.transaction, admitted);
    if (this.pendingCancel.isDue && !statement.control) await this.pendingCancel.deliver();
    const approval =
      kind === "write" &&
      decision.verdict !== "block" &&
      this.transaction.approvedAhead?.take(sent, classification, decision);
    if (approval) return { ...admitted, released: { ...recordOf(admitted), approval } };
    if (decision.verdict === "allow") return admitted;

    await connection.settle();
    if (connection.replies.skipping) throw new Halt();
    if (decision.verdict === "warn") this.#warn(decision);
    const held = decision.verdict === "hold";
    const rehearses = held && this.parts.scratch.isInProtected && (await this.#holds.canRehearse(classification));
    if (!refuses(decision.verdict) || rehearses) return admitted;

    const record = recordOf(admitted);
    const own = { sent, code: classification.code, record };
    const ruling = held
      ? await this.#holds.beforeRunning(this.transaction, own, await this.#writesIn(rest()))
      : { record };
    if (ruling.record.approval) return { ...admitted, released: ruling.record };
    await this.internal.provokeError();
    return this.#refuse(ruling, "the statement did not run");
  }

  async run(admitted: Admitted, { alone }: Occasion, send: () => Promise<Outcome>): Promise<Outcome> {
    const { statement, classification, decision, released } = admitted;
    const { kind, invalidatesCache, uncacheable, standalone } = classification;
    const rehearsed = decision.verdict === "hold" && !released;
    if (rehearsed && alone) throw new Error("a held statement was about to run outside a transaction");
    await this.#intents.declare(recordOf(admitted), classification, alone);
    const { transaction } = this;
    if (kind === "write" && !alone) await this.#stage.beforeWrite(transaction, classification);
    if (rehearsed) await this.internal.call("mark-held", {});
    this.changesAlone = standalone || (kind === "write" && alone);
    if (this.changesAlone) this.#prover.distrustCounters();
    transaction.unsettled ||= invalidatesCache;
    transaction.hasSubtransactions ||= classification.opensSubtransactions;
    this.internal.liftsTimeout ||= invalidatesCache && /statement_timeout|set_config/i.test(statement.text);
    this.#captureCheck?.noteRun(classification);

    const outcome = await this.#stage.capture(transaction, admitted, alone, () =>
      this.pendingCancel.isDue && !statement.control ? this.pendingCancel.deliver() : send(),
    );
    if (kind === "write" && outcome === "done" && !alone) {
      if (!rehearsed) this.#refusedEmptying.noteEmptied(classification.effects);
      transaction.add(statement.text, classification, released !== undefined);
      transaction.transcript.add(admitted.sent, classification.code);
      if (rehearsed) transaction.hold(decision);
    }
    if (released?.approval && outcome === "done" && transaction.written) transaction.sign(released.approval, released);
    if (invalidatesCache) transaction.steps.disturb();
    if (invalidatesCache || uncacheable || this.#intents.sealWaived) this.classifications.forget();
    return outcome;
  }

  /**
   * Proves and records the open transaction, then has `send` commit it. Halts, rolled back, if it is refused.
   * `together` sends the record in the commit's packet. Should the record fail, Postgres skips the commit or takes it for
   * a rollback, so `send` must then give the client no completion.
   */
  async commit(send: () => Promise<Outcome>, together = false): Promise<Outcome> {
    const proved = this.#proved?.transaction === this.transaction ? this.#proved : await this.#prove(together);
    this.#proved = undefined;
    const outcome = await this.lost.watch(this.transaction, proved?.record, send);
    if (proved?.recordFailed?.()) {
      const { batchOpen } = this.parts.connection.replies;
      await this.#rollBack();
      if (batchOpen) throw new Halt();
      return "failed";
    }
    if (proved?.record && outcome === "done") {
      this.parts.gatekeeper.count(proved.record);
      this.#refusedEmptying.noteEmptied(proved.record.effects);
    }
    return outcome;
  }

  /** The first half of `commit`, for when nothing can come between the two. */
  async proveAhead(): Promise<void> {
    this.#proved = undefined;
    this.#proved = await this.#prove(false);
  }

  /** The proof alone, for a caller that has the verdict already and ends the transaction itself. */
  async measure(): Promise<(Proven & ApprovalBinding) | undefined> {
    const proven = await this.#prover.prove(this.transaction);
    return proven && { ...proven, ...(await this.#holds.binding(this.transaction)) };
  }

  /** Runs a transaction-control statement of the client's. */
  async control({ control }: Statement, send: () => Promise<Outcome>, together = false): Promise<Outcome> {
    const { kind } = control ?? {};
    const isPlainCommit = control?.kind === "commit" && !control.chain;
    const outcome = await (kind === "commit" || kind === "prepare"
      ? this.commit(send, together && isPlainCommit)
      : send());
    if (outcome !== "done" || !control) return outcome;
    if (kind === "commit" || kind === "rollback" || kind === "prepare") this.endTransaction();
    this.#prepared.follow(control);
    if (this.transaction.written && "savepoint" in control) this.transaction.follow(control);
    if (kind === "rollback-to") {
      this.transaction.hasSubtransactions = true;
      this.transaction.steps.disturb();
      this.transaction.unproved = this.transaction.written;
      if (this.transaction.unsettled) this.classifications.forget();
    }
    return outcome;
  }

  noteIdle(): void {
    this.#prover.noteIdle();
    this.endTransaction();
  }

  endTransaction(): void {
    const { written, unsettled, hasSubtransactions, passage, warned } = this.transaction;
    if (unsettled) this.classifications.forget();
    if (written || unsettled || hasSubtransactions || passage.spent || warned.size > 0)
      this.transaction = new Transaction();
  }

  report(report: Report): Buffer {
    return encodeReport(report, (text) => encodeText(text, this.parts.connection.dialect));
  }

  /** Up to the end of the transaction, and no further than an approver is shown. */
  async #writesIn(statements: Iterable<[Statement, Sent]>): Promise<Ahead[]> {
    const writes: Ahead[] = [];
    for (const [statement, sent] of statements) {
      if (statement.control || this.transaction.transcript.length + writes.length + 1 >= MOST_STATEMENTS_SHOWN) break;
      const classification = await this.classifications.classify(statement);
      const { kind, hazards, effects, code } = classification;
      if (kind !== "write") continue;
      const decision = await this.parts.gatekeeper.judge({ changesData: true, hazards }, effects);
      if (decision.verdict === "block") break;
      writes.push({ sent, code, record: recordOf({ statement, classification, decision, sent }) });
    }
    // What they mean may change before their turn.
    this.classifications.forget();
    return writes;
  }

  async #prove(sendsAhead: boolean): Promise<Proved | undefined> {
    const { transaction, internal } = this;
    if (!transaction.written || this.parts.connection.replies.status === "E") return undefined;
    let refused: Ruling;
    try {
      const proven = await this.#prover.prove(transaction);
      if (this.pendingCancel.isDue) await this.pendingCancel.deliver();
      if (!proven) return { transaction };
      if (this.#stage.canArm(proven.unarmed)) {
        await this.#rollBack();
        await this.#stage.armForRetry(proven.unarmed);
      }
      const ruling = await this.#holds.atCommit(transaction, proven);
      const { record } = ruling;
      if (!refuses(record.verdict) || record.approval) {
        await this.lost.stopCommit(transaction, record);
        if (record.verdict === "warn") this.#warn(record);
        const request = {
          run: this.parts.gatekeeper.run,
          changes: proven.changes,
          record: redactRecord("sql", record),
        };
        if (sendsAhead) return { transaction, record, recordFailed: internal.callAhead("record", request) };
        await internal.call("record", request);
        return { transaction, record };
      }
      refused = ruling;
    } catch (error) {
      // After an earlier error in the client's batch the commit is skipped too, and a savepoint may yet mend the block.
      if (!(error instanceof Skipped)) await this.#rollBack();
      throw error;
    }
    await this.#rollBack();
    return this.#refuse(refused, "the transaction was rolled back");
  }

  /** A commit that fails ends the transaction, where a statement that fails leaves it open. */
  async #rollBack(): Promise<void> {
    await this.internal.abandonTransaction();
    this.endTransaction();
  }

  async #refuse({ record, binding }: Ruling, outcome: string): Promise<never> {
    this.#refusedEmptying.noteRefusal(record.effects);
    const { hold, ...refusal } = await this.parts.gatekeeper.refuse(record, outcome, binding);
    const report = this.report({ severity: "ERROR", code: "42501", ...refusal });
    throw hold ? new Held(report, hold, refusal.detail) : new Halt(report);
  }

  #warn({ grounds }: Decision): void {
    const { warned } = this.transaction;
    for (const ground of grounds.filter((text) => !warned.has(text))) {
      warned.add(ground);
      this.parts.connection.tell(this.report({ severity: "WARNING", code: "01000", message: `belay: ${ground}` }));
    }
  }
}

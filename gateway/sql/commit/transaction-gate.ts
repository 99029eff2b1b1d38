import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { ApprovalBinding } from "../../path/hold.ts";
import { ClassificationCache } from "../classify/cache.ts";
import { encodeText } from "../classify/encoding.ts";
import type { Statement } from "../classify/parse.ts";
import type { Scratch } from "../classify/scratch.ts";
import { excerpt } from "../classify/split.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Attached } from "../login/attach.ts";
import type { RunDatabases } from "../login/run-databases.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { HoldWait } from "../session/hold-wait.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import { PendingCancel } from "../session/pending-cancel.ts";
import { Restore } from "../session/restore.ts";
import type { Outcome, Watcher } from "../wire/replies.ts";
import { encodeReport, type Report } from "../wire/report.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import { CaptureCheck } from "./capture-check.ts";
import { CommitGate } from "./commit-gate.ts";
import { Exemptions } from "./exemptions.ts";
import { Holds } from "./holds.ts";
import { LostCommits } from "./lost-commits.ts";
import { leaveCommitsToSeal } from "./own-commits.ts";
import { PreparedTransactions } from "./prepared-transactions.ts";
import { type Proven, Prover } from "./prover.ts";
import { type Beliefs, RefusedEmptying } from "./refused-emptying.ts";
import { type RunOptions, runsNoCode, Stage } from "./stage.ts";
import { type Rest, StatementGate } from "./statement-gate.ts";
import { Transaction } from "./transaction.ts";
import type { Sent } from "./transcript.ts";
import { UnprovedStatements } from "./unproved-statements.ts";
import { VerdictReports } from "./verdict-reports.ts";

export interface TransactionGateParts extends Attached {
  connection: BackendConnection;
  internal: InternalQueries;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  /** The prepared transactions that were proved through this gateway, by run and name. */
  provedPrepared: Set<string>;
  scratch: Scratch;
  /** Absent where the run can own no database, or where no statement commits. */
  runDatabases?: RunDatabases;
  beliefs: Beliefs;
}

const isMoot = ({ kind, hazards, standalone, writesScratch }: StatementPlan): boolean =>
  kind === "write" && hazards.length === 0 && !standalone && !writesScratch;

/** A dump begins by switching the timeout off and setting the path, and a new function's settings are not the session's. */
const maySetTimeout = ({ text, plainDdl }: Statement): boolean =>
  !plainDdl && /statement_timeout(?! = 0$)|set_config(?!\('search_path',)/i.test(text);

/** Follows one connection's open transaction, and runs its statements under capture, whichever protocol they came by. */
export class TransactionGate {
  transaction = new Transaction();
  /** The latest statement changes something outside any transaction, so a cancel could leave it half done. */
  changesAlone = false;
  readonly internal: InternalQueries;
  readonly classifications: ClassificationCache;
  readonly exemptions: Exemptions;
  readonly commits: CommitGate;
  readonly wait: HoldWait;
  readonly lost: LostCommits;
  readonly pendingCancel: PendingCancel;
  readonly restore: Restore;
  readonly #captureCheck: CaptureCheck | undefined;
  readonly #refusedEmptying: RefusedEmptying;
  readonly #prover: Prover;
  readonly #stage: Stage;
  readonly #prepared: PreparedTransactions;
  readonly #holds: Holds;
  readonly #unproved: UnprovedStatements;
  readonly #statements: StatementGate;

  constructor(private readonly parts: TransactionGateParts) {
    const { connection, internal, database, gatekeeper, scratch } = parts;
    const report = (what: Report): Buffer => this.report(what);
    this.internal = internal;
    internal.stopwatch = gatekeeper.stopwatch;
    const classifications = (this.classifications = new ClassificationCache(connection, internal, database, scratch));
    const prover = (this.#prover = new Prover(
      internal,
      classifications,
      database,
      gatekeeper.settings,
      () => gatekeeper.policy.tables,
    ));
    const exemptions = (this.exemptions = new Exemptions(internal, () =>
      scratch.isInProtected && gatekeeper.settings.gate.mode !== "off" ? gatekeeper.policy : undefined,
    ));
    const stage = (this.#stage = new Stage({ ...parts, report, prover, classifications, exemptions }));
    const pendingCancel = (this.pendingCancel = new PendingCancel(connection, internal));
    const refusedEmptying = (this.#refusedEmptying = new RefusedEmptying(parts));
    const lost = (this.lost = new LostCommits({ ...parts, report }));
    const holds = (this.#holds = new Holds(internal, gatekeeper, scratch));
    const reports = new VerdictReports(connection, refusedEmptying, report);
    const shared = { ...parts, open: this, pendingCancel, refusedEmptying, holds, reports };
    this.#statements = new StatementGate({ ...shared, classifications });
    this.commits = new CommitGate({ ...shared, prover, stage, lost });
    this.#prepared = new PreparedTransactions(gatekeeper.run, parts.provedPrepared);
    this.#captureCheck = scratch.isInProtected ? new CaptureCheck({ ...parts, report }) : undefined;
    this.#unproved = new UnprovedStatements(parts);
    this.restore = new Restore(gatekeeper.run, scratch);
    this.wait = new HoldWait({ ...parts, report });
  }

  refresh(): void {
    if (!this.parts.connection.replies.batchOpen) this.classifications.refresh(this.parts.gatekeeper.policy);
  }

  /** Stops the client's work at its next step. With no verdict cached, no statement gets past without one. */
  cancel(): void {
    this.pendingCancel.note();
    this.classifications.forget();
  }

  /** Has to come before the statement is parsed on the server, which locks its tables against arming. */
  async classify(statement: Statement): Promise<StatementPlan> {
    const { plainDdl, control } = statement;
    // Whatever follows a stretch of plain DDL must find its tables armed.
    if (!plainDdl && !control) await this.transaction.finishStep();
    let plan = await this.internal.stopwatch.time("classify", () => this.classifications.classify(statement));
    if (plan.kind !== "write" && !this.transaction.written) this.internal.stopwatch.end();
    // One that seems to have nothing to do costs less within the stretch than between two.
    if (plainDdl && this.transaction.openStep && isMoot(plan)) plan = { ...plan, capturesSchema: true };
    if (plainDdl && !runsNoCode(plan)) await this.transaction.finishStep();
    await this.#captureCheck?.before(plan);
    await this.#stage.arm(plan);
    return plan;
  }

  /** What `run` takes: the classification, completed by a probe where the text does not show all. */
  async plan(statement: Statement, sent: Sent): Promise<StatementPlan> {
    const plan = await this.#stage.probe(this.transaction, statement, await this.classify(statement), sent);
    return this.parts.scratch.isInProtected
      ? leaveCommitsToSeal(plan, this.parts.gatekeeper, this.#stage.isArmedFor(plan))
      : plan;
  }

  /** What to wait for before `passCached`, if the key is a write's. */
  catchUpFor(key: string | undefined): Promise<unknown> | undefined {
    const verdict = this.classifications.recall(key) ?? this.classifications.recallDoubted(key)?.verdict;
    return verdict?.is === "write" ? this.parts.gatekeeper.catchUp() : undefined;
  }

  /**
   * All that `admit` and `run` do for a write with a cached verdict, in a transaction that will be proved, without
   * waiting. The watcher belongs on the message that runs it. Undefined, with nothing done, if it needs them after all.
   */
  passCached(classification: StatementPlan, sent: Sent): Watcher | undefined {
    const { transaction, parts } = this;
    if (this.#unproved.sealWaived || !parts.scratch.isInProtected || !parts.gatekeeper.mayWrite) return undefined;
    if (transaction.approvedAhead || this.#refusedEmptying.concerns(classification)) return undefined;
    if (this.#stage.needsQueries(transaction, classification)) return undefined;
    this.#stage.noteWrite(transaction, classification);
    transaction.foresee(classification);
    transaction.hasSubtransactions ||= classification.opensSubtransactions;
    this.changesAlone = false;
    return {
      finish(outcome) {
        if (outcome !== "done") return;
        transaction.list(excerpt(sent.sql()));
        transaction.transcript.addLater(sent);
      },
    };
  }

  /** The verdict on a statement's text. Halts if it is refused. */
  async admit(statement: Statement, sent: Sent, rest?: Rest): Promise<Admitted> {
    await this.#unproved.restoreSeal();
    const classified = await this.plan(statement, sent);
    const foreign = this.#prepared.hazardOf(statement);
    const plan = foreign ? { ...classified, standalone: true, hazards: [foreign] } : classified;
    if (!this.exemptions.concerns(statement, plan)) return this.#statements.admit(statement, plan, sent, rest);
    const { plan: spared, provisional } = await this.exemptions.foresee(plan);
    return { ...(await this.#statements.admit(statement, spared, sent, rest)), provisional };
  }

  async run(admitted: Admitted, options: RunOptions, send: () => Promise<Outcome>): Promise<Outcome> {
    const { alone } = options;
    const { statement, classification, decision, released, provisional = [] } = admitted;
    const { kind, invalidatesCache, uncacheable, standalone, ownChange } = classification;
    const { runDatabases, backendPid } = this.parts;
    const rehearsed = decision.verdict === "hold" && !released;
    if (rehearsed && alone) throw new Error("a held statement was about to run outside a transaction");
    if (ownChange?.op !== "create") await this.#unproved.declare(recordOf(admitted), classification, alone);
    const { transaction } = this;
    // Its images are told from earlier ones by their step.
    if (provisional.length > 0 && transaction.written) transaction.steps.cut();
    if (kind === "write" && !alone) await this.#stage.beforeWrite(transaction, classification);
    if (rehearsed) await this.internal.call("mark-held", {});
    this.changesAlone = standalone || (kind === "write" && alone);
    if (this.changesAlone) this.#prover.distrustCounters();
    transaction.endInvalidatesCache ||= invalidatesCache;
    transaction.hasSubtransactions ||= classification.opensSubtransactions;
    this.internal.liftsTimeout ||= invalidatesCache && maySetTimeout(statement);
    this.#captureCheck?.noteRun(classification);

    const followed =
      ownChange && runDatabases ? () => runDatabases.follow(ownChange, recordOf(admitted), backendPid, send) : send;
    const outcome = await this.#stage.capture(transaction, admitted, options, () =>
      this.pendingCancel.isDue && !statement.control ? this.pendingCancel.deliver() : followed(),
    );
    if (kind === "write" && outcome === "done" && !alone) {
      if (!rehearsed) this.#refusedEmptying.noteEmptied(classification.effects);
      transaction.add(statement.text, classification, released !== undefined);
      transaction.transcript.add(admitted.sent, classification.code);
      if (rehearsed) transaction.hold(decision);
    }
    if (released?.approval && outcome === "done" && transaction.written) transaction.sign(released.approval, released);
    if (invalidatesCache) transaction.steps.disturb();
    if (invalidatesCache || this.#unproved.sealWaived) this.classifications.forget();
    else if (uncacheable) this.classifications.doubt();
    return outcome;
  }

  /** The proof alone, for a caller that has the verdict already and ends the transaction itself. */
  async measure(): Promise<(Proven & ApprovalBinding) | undefined> {
    const proven = await this.#prover.prove(this.transaction);
    return proven && { ...proven, ...(await this.#holds.binding(this.transaction)) };
  }

  /** Runs a transaction-control statement of the client's. */
  async control(
    { control }: Pick<Statement, "control">,
    send: () => Promise<Outcome>,
    together = false,
  ): Promise<Outcome> {
    const { kind } = control ?? {};
    const marks = kind === "savepoint" || kind === "release";
    if (marks && this.parts.connection.replies.status !== "E") await this.transaction.finishStep();
    const isPlainCommit = control?.kind === "commit" && !control.chain;
    const outcome = await (kind === "commit" || kind === "prepare"
      ? this.commits.commit(send, together && isPlainCommit)
      : send());
    if (outcome !== "done" || !control) return outcome;
    if (kind === "commit" || kind === "rollback" || kind === "prepare") this.endTransaction();
    this.#prepared.follow(control);
    if (this.transaction.written && "savepoint" in control) this.transaction.follow(control);
    if (kind === "rollback-to") {
      // It began after the latest savepoint.
      this.transaction.openStep = undefined;
      this.transaction.hasSubtransactions = true;
      this.transaction.steps.disturb();
      this.transaction.unproved = this.transaction.written;
      if (this.transaction.endInvalidatesCache) this.classifications.forget();
    }
    return outcome;
  }

  noteIdle(): void {
    this.#prover.noteIdle();
    this.endTransaction();
  }

  endTransaction(): void {
    const { written, endInvalidatesCache, hasSubtransactions, holdProgress, warned } = this.transaction;
    if (written) this.internal.stopwatch.end();
    if (endInvalidatesCache) this.classifications.forget();
    if (written || endInvalidatesCache || hasSubtransactions || holdProgress.spent || warned.size > 0)
      this.transaction = new Transaction();
  }

  report(report: Report): Buffer {
    return encodeReport(report, (text) => encodeText(text, this.parts.connection.dialect));
  }
}

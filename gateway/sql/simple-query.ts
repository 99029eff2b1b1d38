import { decodeText, encodeText } from "./classify/encoding.ts";
import { parseQuery, type Statement } from "./classify/parse.ts";
import type { Dialect } from "./classify/types.ts";
import { dumpStandIn } from "./dump-statements.ts";
import { listsOurTrigger, mayListTriggers } from "./explain-rows.ts";
import type { Familiar } from "./familiar.ts";
import { Halt } from "./halt.ts";
import { dependsOnDialect, shapeIn } from "./interpreter.ts";
import type { Link } from "./link.ts";
import type { Supervisor } from "./supervisor.ts";
import type { Sent } from "./transcript.ts";
import { typeOf } from "./wire/frames.ts";
import { callArguments, calledFunction, COPY_IN, query, queryText, readyForQuery } from "./wire/messages.ts";
import type { Outcome } from "./wire/replies.ts";
import { amendReport, reportField } from "./wire/report.ts";

/** These mean something else in an implicit transaction than in a block, so ours has to end before they run. */
const needsRealBlock = ({ control }: Statement): boolean =>
  control !== undefined &&
  control.kind !== "begin" &&
  control.kind !== "commit-prepared" &&
  control.kind !== "rollback-prepared";

const sentAsQuery = (frame: Buffer, dialect: Dialect): Sent => ({
  sql: () => decodeText(queryText(frame), dialect),
  parameters: () => [],
});

/**
 * One Query or FunctionCall message. Postgres would commit it on its own, so the gateway puts it in a transaction
 * block, sends its statements one by one, and holds back the last one's completion until the commit is sure.
 */
export class SimpleQuery {
  /** The open transaction block is the gateway's, not the client's. */
  #wrapped = false;
  #heldBack: Buffer | undefined;
  /** The client has COPY data ready, which Postgres has not been asked to take. */
  #isDataDue = false;

  constructor(
    private readonly link: Link,
    private readonly supervisor: Supervisor,
    private readonly onRun: (statement: Statement) => void,
  ) {}

  query(frame: Buffer, key: string | undefined): Promise<void> {
    const standIn = dumpStandIn(queryText(frame));
    if (standIn) return this.query(query(standIn), undefined);
    return this.#answer(async () => {
      const text = queryText(frame);
      const { dialect } = this.link;
      const { statements, syntaxError } = await parseQuery(text, dialect, shapeIn(key));
      if (syntaxError) await this.#passOnSyntaxError(text);
      const [only] = statements;
      if (!only) await this.#send(frame);
      else if (statements.length === 1) await this.#runOnly(only, frame, { key, unparsed: syntaxError });
      else await this.#runSeveral(statements, text, dialect);
    });
  }

  async #runSeveral(statements: Statement[], text: Buffer, dialect: Dialect): Promise<void> {
    const frameOf = (statement: Statement): Buffer => query(this.#textOf(statement, text, dialect));
    for (const [index, statement] of statements.entries()) {
      const rest = (): [Statement, Sent][] =>
        statements.slice(index + 1).map((later) => [later, sentAsQuery(frameOf(later), this.link.dialect)]);
      await this.#runOne(statement, frameOf(statement), { rest });
    }
  }

  /** For when the server has answered everything. Within a block, a familiar write costs no more waiting than a read. */
  familiar(familiar: Familiar, frame: Buffer, key: string | undefined): Promise<void> | void {
    const { link, supervisor } = this;
    const { status } = link.replies;
    if (familiar.is === "begin" && status === "I") return link.send(frame);
    if (familiar.is === "commit" && status === "T") {
      return this.#answer(async () => {
        if ((await supervisor.control(familiar.statement, () => this.#send(frame), true)) !== "done") throw new Halt();
      });
    }

    const isProvable = status === "T" || (status === "I" && !supervisor.wait.enabled);
    const watcher =
      familiar.is === "write" &&
      isProvable &&
      supervisor.passFamiliar(familiar.classification, sentAsQuery(frame, link.dialect));
    if (!watcher) return this.query(frame, key);
    if (status === "T") return link.send(frame, watcher);
    return this.#answer(async () => {
      this.#wrap();
      const outcome = await this.#send(frame);
      watcher.finish?.(outcome);
      if (outcome !== "done") throw new Halt();
    });
  }

  functionCall(frame: Buffer): Promise<void> {
    return this.#answer(async () => {
      const failed = this.link.replies.status === "E";
      const statement = failed
        ? undefined
        : await this.supervisor.interpreter.sourceOf({ function: calledFunction(frame) });
      await (statement ? this.#runOne(statement, frame, {}) : this.#send(frame));
    });
  }

  async #answer(work: () => Promise<void>): Promise<void> {
    const { link, supervisor } = this;
    if (!link.replies.settled) await link.settle();
    if (link.replies.skipping) return;
    link.holdNews();
    try {
      // The client's unfinished batch would otherwise commit with this query, unproved.
      if (link.replies.batchOpen && link.replies.status === "I") this.#wrap();
      else if (link.replies.batchOpen) await supervisor.interjector.sync();
      if (!link.replies.settled) await link.settle();
      await work();
      if (this.#wrapped) await this.#commitWrapper();
      this.#release();
    } catch (error) {
      if (!(error instanceof Halt)) throw error;
      // Unless it is asked for the data, psql reads it from its script as SQL. It is dropped, as after any error in a COPY.
      if (error.report && this.#isDataDue) link.tell(COPY_IN);
      this.#isDataDue = false;
      if (error.report) link.tell(error.report);
      if (this.#wrapped) await supervisor.interjector.abandonTransaction();
      if (error.report) await supervisor.interjector.closeUnnamed();
    }
    link.releaseNews();
    link.tell(readyForQuery(link.replies.status));
  }

  /** A lone statement outside a block is all of its transaction, so it can wait for an approval and run again. */
  #runOnly(statement: Statement, frame: Buffer, how: { key?: string; unparsed: boolean }): Promise<void> {
    const { link, supervisor } = this;
    if (!supervisor.wait.enabled || link.replies.status !== "I" || this.#wrapped)
      return this.#runOne(statement, frame, how);
    return supervisor.wait.around(async (again) => {
      this.#wrapped = false;
      this.#heldBack = undefined;
      if (again) supervisor.refresh();
      await this.#runOne(statement, frame, how);
      await this.#commitWrapper();
    });
  }

  async #runOne(
    statement: Statement,
    frame: Buffer,
    how: { key?: string; rest?: () => [Statement, Sent][]; unparsed?: boolean },
  ): Promise<void> {
    const { link, supervisor } = this;
    const send = (): Promise<Outcome> => this.#send(frame, statement);
    this.#release();
    this.#isDataDue = statement.awaitsData === true;
    if (needsRealBlock(statement)) await this.#endWrapperFor(statement);

    let outcome: Outcome;
    if (link.replies.status === "E") outcome = await supervisor.control(statement, send);
    else {
      const sent =
        typeOf(frame) === "F"
          ? { sql: () => statement.text, parameters: () => callArguments(frame) }
          : sentAsQuery(frame, link.dialect);
      const admitted = await supervisor.admit(statement, sent, how.rest);
      const { kind, standalone } = admitted.classification;
      supervisor.interpreter.remember(how.key, admitted);
      // What could not be parsed may hold its own BEGIN or COMMIT. The seal covers it.
      const provable = how.rest ? !statement.control : kind === "write" && !standalone && !how.unparsed;
      if (provable && link.replies.status === "I" && !this.#wrapped) this.#wrap();
      const alone = link.replies.status === "I" && !this.#wrapped;
      outcome = await supervisor.run(admitted, { alone }, () => supervisor.control(statement, send, true));
    }
    if (outcome !== "done") throw new Halt();
    if (statement.control?.kind === "begin") this.#wrapped = false;
    this.onRun(statement);
  }

  #wrap(): void {
    this.supervisor.interjector.commandAhead("begin");
    this.#wrapped = true;
  }

  async #commitWrapper(): Promise<void> {
    if (!this.#wrapped) return;
    const { supervisor } = this;
    const outcome = await supervisor.commit(() => supervisor.interjector.command("commit").then(() => "done"), true);
    this.#wrapped = false;
    if (outcome !== "done") throw new Halt();
  }

  /** Sent to an idle server, the statement then draws the very warning or error that it would have. */
  async #endWrapperFor({ control }: Statement): Promise<void> {
    if (control?.kind === "commit" && !control.chain) return this.#commitWrapper();
    if (this.#wrapped) await this.supervisor.interjector.abandonTransaction();
    this.#wrapped = false;
  }

  #release(): void {
    if (this.#heldBack) this.link.tell(this.#heldBack);
    this.#heldBack = undefined;
  }

  #send(frame: Buffer, statement?: Statement): Promise<Outcome> {
    this.#isDataDue = false;
    return this.link.ask(frame, {
      seesRows: statement && mayListTriggers(statement),
      route: (reply, type) => {
        if (type === "Z" || listsOurTrigger(reply, type)) return undefined;
        if (type === "E" || type === "N") return this.#placed(reply, statement?.span.charactersBefore ?? 0);
        // Of a query that could not be split, only the last completion waits.
        const earlier = this.#heldBack;
        this.#heldBack = type === "C" || type === "V" ? reply : undefined;
        if (this.#heldBack) return earlier;
        return earlier ? Buffer.concat([earlier, reply]) : reply;
      },
    });
  }

  /** A report as it would have been for the whole query. */
  #placed(report: Buffer, charactersBefore: number): Buffer | undefined {
    // The client's BEGIN takes over our block, and it is not to be warned that one is open.
    if (this.#wrapped && reportField(report, "R") === "BeginTransactionBlock") return undefined;
    const position = reportField(report, "P");
    return position && charactersBefore > 0
      ? amendReport(report, { P: `${Number(position) + charactersBefore}` })
      : report;
  }

  /** Postgres reads a whole query under the settings that it began with, even if one of its statements changes them. */
  #textOf({ span }: Statement, whole: Buffer, began: Dialect): Buffer {
    const text = whole.subarray(span.start, span.end);
    const now = this.link.dialect;
    if (now === began || !dependsOnDialect(text)) return text;
    if (now.standardConformingStrings === began.standardConformingStrings || !text.includes("\\"))
      return encodeText(decodeText(text, began), now);
    const message = "belay: a backslash cannot follow a change of standard_conforming_strings in the same query";
    throw new Halt(
      this.supervisor.report({
        severity: "ERROR",
        code: "0A000",
        message,
        hint: "Send the SET as a query of its own.",
      }),
    );
  }

  /** Our parser is the newest Postgres's, so an older server may yet accept what it does not. */
  async #passOnSyntaxError(text: Buffer): Promise<void> {
    const { interjector } = this.supervisor;
    const inBlock = this.link.replies.status === "T";
    if (inBlock) await interjector.command("savepoint belay");
    const objection = await interjector.objectionTo(text);
    if (objection) throw new Halt(objection);
    if (!inBlock) return;
    await interjector.command("rollback to belay");
    await interjector.command("release belay");
  }
}

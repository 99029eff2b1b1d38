import { awaitedLater } from "../../../base/promises.ts";
import { decodeInPieces, decodeText, encodeText } from "../classify/encoding.ts";
import { parseQuery, type Statement } from "../classify/parse.ts";
import type { Dialect } from "../classify/types.ts";
import { dumpStandIn } from "./dump-statements.ts";
import { listsOurTrigger, mayListTriggers } from "./explain-rows.ts";
import type { CachedVerdict } from "../classify/cached-verdict.ts";
import { Guard } from "./guard.ts";
import { Halt } from "./halt.ts";
import { dependsOnDialect, shapeIn } from "../classify/cache.ts";
import type { BackendConnection } from "./backend-connection.ts";
import type { TransactionGate } from "../commit/transaction-gate.ts";
import type { Sent } from "../commit/transcript.ts";
import { typeOf } from "../wire/frames.ts";
import {
  callArguments,
  calledFunction,
  commandComplete,
  COPY_IN,
  query,
  queryText,
  readyForQuery,
} from "../wire/messages.ts";
import type { Outcome, Watcher } from "../wire/replies.ts";
import { amendReport, reportField } from "../wire/report.ts";
import { LARGE_BYTES } from "../wire/statement-memory.ts";

/** These mean something else in an implicit transaction than in a block, so ours has to end before they run. */
const needsRealBlock = ({ control }: Statement): boolean =>
  control !== undefined &&
  control.kind !== "begin" &&
  control.kind !== "commit-prepared" &&
  control.kind !== "rollback-prepared";

const sentAsQuery = (text: Buffer, dialect: Dialect): Sent => ({
  sql: () => decodeText(text, dialect),
  parameters: () => [],
  pieces: text.length > LARGE_BYTES ? () => decodeInPieces(text, dialect) : undefined,
});

/** A statement as a query of its own. */
interface Piece {
  frame: Buffer;
  key: string | undefined;
  statement?: Statement;
}

/** So many statements go out before the first is answered. */
const MOST_IN_FLIGHT = 100;

/**
 * One Query or FunctionCall message. Postgres would commit it on its own, so the gateway puts it in a transaction
 * block, sends its statements apart, and holds back the last one's completion until the commit is sure.
 */
export class SimpleQuery {
  /** The open transaction block is the gateway's, not the client's. */
  #wrapped = false;
  #heldBack: Buffer | undefined;
  /** The client has COPY data ready, which Postgres has not been asked to take. */
  #isDataDue = false;

  constructor(
    private readonly connection: BackendConnection,
    private readonly gate: TransactionGate,
    private readonly onRun: (statement: Statement) => void,
  ) {}

  query(frame: Buffer, key: string | undefined): Promise<void> {
    const standIn = dumpStandIn(queryText(frame));
    if (standIn) return this.query(query(standIn), undefined);
    return this.#answer(async () => {
      const mayWait = this.gate.wait.enabled && this.connection.replies.status === "I";
      if ((await this.#runCached([{ frame, key }], { mayWait })) > 0) return;
      const text = queryText(frame);
      const { dialect } = this.connection;
      const { statements, syntaxError } = await parseQuery(text, dialect, shapeIn(key));
      if (syntaxError) await this.#passOnSyntaxError(text);
      const [only] = statements;
      if (!only) await this.#send(frame);
      else if (statements.length === 1) await this.#runOnly(only, frame, { key, unparsed: syntaxError });
      else await this.#runSeveral(statements, text, dialect);
    });
  }

  async #runSeveral(statements: Statement[], text: Buffer, dialect: Dialect): Promise<void> {
    const textOf = (statement: Statement): Buffer => this.#textOf(statement, text, dialect);
    const pieceOf = (statement: Statement): Piece => {
      const frame = query(textOf(statement));
      return { frame, key: this.gate.classifications.keyOf(queryText(frame)), statement };
    };
    function* from(first: number): Iterable<Piece> {
      for (const statement of statements.slice(first, first + MOST_IN_FLIGHT)) {
        // It has no cached verdict, and its piece would be a copy.
        if (statement.span.end - statement.span.start > LARGE_BYTES) return;
        yield pieceOf(statement);
      }
    }
    for (let index = 0, statement; (statement = statements[index]);) {
      // Under other settings, a statement's text may be refused, and that has to wait its turn.
      const ran =
        this.connection.dialect === dialect ? await this.#runCached(from(index), { isOneOfSeveral: true }) : 0;
      index += Math.max(ran, 1);
      if (ran > 0) continue;
      const later = index;
      const rest = (): [Statement, Sent][] =>
        statements.slice(later).map((one) => [one, sentAsQuery(textOf(one), this.connection.dialect)]);
      const { frame, key } = pieceOf(statement);
      await this.#runOne(statement, frame, { key, rest });
    }
  }

  /**
   * Sends the leading statements that have a cached verdict in one flight, and the proof too if the commit is next.
   * Returns how many ran.
   */
  async #runCached(pieces: Iterable<Piece>, how: { mayWait?: boolean; isOneOfSeveral?: boolean }): Promise<number> {
    const { connection, gate } = this;
    const { classifications } = gate;
    const flight: { outcome: Promise<Outcome>; guard?: Guard; wasWrapped: boolean }[] = [];
    let isWhole = false;
    for (const { frame, key, statement } of connection.replies.status === "E" ? [] : pieces) {
      if (flight.length === 0) await gate.catchUpFor(key);
      const doubted = classifications.recall(key) ? undefined : classifications.recallDoubted(key);
      const verdict = doubted?.verdict ?? classifications.recall(key);
      const isWrite = verdict?.is === "write" && !how.mayWait;
      const watcher =
        isWrite && gate.passCached(verdict.classification, sentAsQuery(queryText(frame), connection.dialect));
      if (!watcher && verdict?.is !== "read") break;

      const wasWrapped = this.#wrapped;
      const inBlock = wasWrapped || connection.replies.status === "T";
      const guard = doubted && new Guard(connection, gate, doubted, inBlock);
      if (doubted && !doubted.isFleeting) classifications.trust(key, doubted);
      if (!inBlock && (isWrite || how.isOneOfSeveral)) this.#wrap(guard !== undefined);
      flight.push({ outcome: awaitedLater(this.#send(frame, statement, watcher || undefined)), guard, wasWrapped });
      isWhole = !statement?.isFollowed;
    }
    if (flight.length === 0) return 0;

    // From Postgres 18 on, only a Sync ends the transaction that a guard began.
    const needsSync = flight[0]?.guard && !this.#wrapped && connection.replies.status === "I";
    const ended = awaitedLater(needsSync ? gate.internal.sync() : isWhole ? this.#commitWrapper() : Promise.resolve());
    for (const [index, { outcome, guard, wasWrapped }] of flight.entries()) {
      if ((await outcome) === "done") continue;
      await ended.catch(() => {});
      if (!guard?.failed) throw new Halt();
      await guard.clear();
      this.#wrapped = wasWrapped;
      return index;
    }
    await ended;
    return flight.length;
  }

  /** For when the server has answered everything. Within a block, a write with a cached verdict costs no more waiting than a read. */
  cached(cached: CachedVerdict, frame: Buffer, key: string | undefined): Promise<void> | void {
    const { connection, gate } = this;
    const { status } = connection.replies;
    if (cached.is === "begin" && status === "I") return connection.send(frame);
    if (cached.is === "commit" && status === "T") {
      return this.#answer(async () => {
        if ((await gate.control(cached.statement, () => this.#send(frame), true)) !== "done") throw new Halt();
      });
    }

    const watcher =
      cached.is === "write" &&
      status === "T" &&
      gate.passCached(cached.classification, sentAsQuery(queryText(frame), connection.dialect));
    return watcher ? connection.send(frame, watcher) : this.query(frame, key);
  }

  /** For a message that was never read. */
  refuse(fail: () => Promise<never>): Promise<void> {
    return this.#answer(fail);
  }

  functionCall(frame: Buffer): Promise<void> {
    return this.#answer(async () => {
      const failed = this.connection.replies.status === "E";
      const statement = failed
        ? undefined
        : await this.gate.classifications.sourceOf({ function: calledFunction(frame) });
      await (statement ? this.#runOne(statement, frame, {}) : this.#send(frame));
    });
  }

  async #answer(work: () => Promise<void>): Promise<void> {
    const { connection, gate } = this;
    await connection.settle();
    if (connection.replies.skipping) return;
    connection.holdNews();
    try {
      // The client's unfinished batch would otherwise commit with this query, unproved.
      if (connection.replies.batchOpen && connection.replies.status === "I") this.#wrap();
      else if (connection.replies.batchOpen) await gate.internal.sync();
      await connection.settle();
      await work();
      if (this.#wrapped) await this.#commitWrapper();
      this.#release();
    } catch (error) {
      if (!(error instanceof Halt)) throw error;
      // Unless it is asked for the data, psql reads it from its script as SQL. It is dropped, as after any error in a COPY.
      if (error.report && this.#isDataDue) connection.tell(COPY_IN);
      this.#isDataDue = false;
      if (error.report) connection.tell(error.report);
      if (this.#wrapped) await gate.internal.abandonTransaction();
      else if (connection.replies.batchOpen) await gate.internal.sync();
      if (error.report) await gate.internal.closeUnnamed();
    }
    connection.releaseNews();
    connection.tell(readyForQuery(connection.replies.status));
  }

  /** A lone statement outside a block is all of its transaction, so it can wait for an approval and run again. */
  #runOnly(statement: Statement, frame: Buffer, how: { key?: string; unparsed: boolean }): Promise<void> {
    const { connection, gate } = this;
    if (!gate.wait.enabled || connection.replies.status !== "I" || this.#wrapped)
      return this.#runOne(statement, frame, how);
    return gate.wait.around(async (again) => {
      this.#wrapped = false;
      this.#heldBack = undefined;
      if (again) gate.refresh();
      await this.#runOne(statement, frame, how);
      await this.#commitWrapper();
    });
  }

  async #runOne(
    statement: Statement,
    frame: Buffer,
    how: { key?: string; rest?: () => [Statement, Sent][]; unparsed?: boolean },
  ): Promise<void> {
    const { connection, gate } = this;
    const send = (): Promise<Outcome> => this.#send(frame, statement);
    this.#release();
    this.#isDataDue = statement.awaitsData === true;
    if (connection.replies.status !== "E" && this.#passesOver(statement)) return;
    if (needsRealBlock(statement)) await this.#endWrapperFor(statement);

    let outcome: Outcome;
    if (connection.replies.status === "E") outcome = await gate.control(statement, send);
    else {
      const sent =
        typeOf(frame) === "F"
          ? { sql: () => statement.text, parameters: () => callArguments(frame) }
          : sentAsQuery(queryText(frame), connection.dialect);
      const admitted = await gate.admit(statement, sent, how.rest);
      const { kind, standalone } = admitted.classification;
      gate.classifications.remember(how.key, admitted);
      // What could not be parsed may hold its own BEGIN or COMMIT. The seal covers it.
      const provable = how.rest ? !statement.control : kind === "write" && !standalone && !how.unparsed;
      if (provable && connection.replies.status === "I" && !this.#wrapped) this.#wrap();
      const alone = connection.replies.status === "I" && !this.#wrapped;
      outcome = await gate.run(
        admitted,
        { alone, sendsAtOnce: true, commitsNext: this.#wrapped && !statement.isFollowed },
        () => gate.control(statement, send, true),
      );
    }
    if (outcome !== "done") throw new Halt();
    if (statement.control?.kind === "begin") this.#wrapped = false;
    this.onRun(statement);
  }

  /** Answers for the server where a restore comes to Belay's own objects. The rows of a COPY are dropped as they come. */
  #passesOver(statement: Statement): boolean {
    const passed = this.gate.restore.passOver(statement);
    if (!passed) return false;
    if (passed.notice) this.connection.tell(this.gate.report(passed.notice));
    if (statement.awaitsData) this.connection.tell(COPY_IN);
    this.#isDataDue = false;
    this.#heldBack = commandComplete(passed.tag);
    return true;
  }

  /** A Sync would let the statement run although its guard has failed. */
  #wrap(isGuarded = false): void {
    this.gate.internal.commandInBatch("begin");
    if (!isGuarded) void awaitedLater(this.gate.internal.sync());
    this.#wrapped = true;
  }

  async #commitWrapper(): Promise<void> {
    if (!this.#wrapped) return;
    const { gate } = this;
    const outcome = await gate.commits.commit(() => gate.internal.command("commit").then(() => "done"), true);
    this.#wrapped = false;
    if (outcome !== "done") throw new Halt();
  }

  /** Sent to an idle server, the statement then draws the very warning or error that it would have. */
  async #endWrapperFor({ control }: Statement): Promise<void> {
    if (control?.kind === "commit" && !control.chain) return this.#commitWrapper();
    if (this.#wrapped) await this.gate.internal.abandonTransaction();
    this.#wrapped = false;
  }

  #release(): void {
    if (this.#heldBack) this.connection.tell(this.#heldBack);
    this.#heldBack = undefined;
  }

  async #send(frame: Buffer, statement?: Statement, watcher?: Watcher): Promise<Outcome> {
    this.#isDataDue = false;
    const isEcho = this.connection.replies.watchForEcho();
    const outcome = await this.connection.ask(frame, {
      seesRows: statement && mayListTriggers(statement),
      route: (reply, type) => {
        if (type === "Z" || listsOurTrigger(reply, type) || isEcho(reply, type)) return undefined;
        // Of statements in one flight, and of a query that could not be split, only the last completion waits.
        const earlier = this.#heldBack;
        this.#heldBack = type === "C" || type === "V" ? reply : undefined;
        if (this.#heldBack) return earlier;
        const own = type === "E" || type === "N" ? this.#placed(reply, statement?.span.charactersBefore ?? 0) : reply;
        return earlier && own ? Buffer.concat([earlier, own]) : (earlier ?? own);
      },
    });
    watcher?.finish?.(outcome);
    return outcome;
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
    const now = this.connection.dialect;
    if (now === began || !dependsOnDialect(text)) return text;
    if (now.standardConformingStrings === began.standardConformingStrings || !text.includes("\\"))
      return encodeText(decodeText(text, began), now);
    const message = "belay: a backslash cannot follow a change of standard_conforming_strings in the same query";
    throw new Halt(
      this.gate.report({
        severity: "ERROR",
        code: "0A000",
        message,
        hint: "Send the SET as a query of its own.",
      }),
    );
  }

  /** Our parser is the newest Postgres's, so an older server may yet accept what it does not. */
  async #passOnSyntaxError(text: Buffer): Promise<void> {
    const { internal } = this.gate;
    const inBlock = this.connection.replies.status === "T";
    if (inBlock) await internal.command("savepoint belay");
    const objection = await internal.objectionTo(text);
    if (objection) throw new Halt(objection);
    if (!inBlock) return;
    await internal.command("rollback to belay");
    await internal.command("release belay");
  }
}

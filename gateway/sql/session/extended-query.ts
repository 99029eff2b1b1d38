import { decodeText, encodeText } from "../classify/encoding.ts";
import { parseQuery, type Statement } from "../classify/parse.ts";
import type { TransactionControl } from "../classify/types.ts";
import { listsOurTrigger, mayListTriggers } from "./explain-rows.ts";
import { Guard } from "./guard.ts";
import { Halt } from "./halt.ts";
import { dependsOnDialect } from "../classify/cache.ts";
import type { BackendConnection } from "./backend-connection.ts";
import { Named } from "./prepared-names.ts";
import { type Portal, prepare, type Prepared, RecentParses, sentBy, standIn } from "./prepared.ts";
import type { TransactionGate } from "../commit/transaction-gate.ts";
import { Unanswered } from "./unanswered.ts";
import { loneBatch } from "../wire/lone-messages.ts";
import { decodeBind, decodeClose, decodeParse, executedPortal, SYNC } from "../wire/messages.ts";
import type { Outcome, TransactionStatus, Watcher } from "../wire/replies.ts";

/** Undefined when the message went out at once, and a promise when the next has to wait for it. */
export type Turn = Promise<void> | void;

/** The client's messages that have come, and have yet to be dealt with. */
export interface ClientQueue {
  peek(count: number): Buffer[];
  putBack(frames: Buffer[]): void;
}

const LONGEST_GUARDED = 16 * 1024;

const WITHOUT_OUR_TRIGGERS: Watcher = {
  seesRows: true,
  route: (reply, type) => (listsOurTrigger(reply, type) ? undefined : reply),
};

const UNSEEN_BIND: Watcher = { route: (reply, type) => (type === "2" ? undefined : reply) };

function statusAfter(control: TransactionControl, before: TransactionStatus): TransactionStatus {
  if (control.kind === "begin" || control.kind === "rollback-to") return "T";
  if (control.kind === "commit" || control.kind === "rollback") return control.chain ? "T" : "I";
  return control.kind === "prepare" ? "I" : before;
}

/** Parse, Bind, Execute, Close and Sync. A statement with a cached verdict flows without waiting; any other goes step by step. */
export class ExtendedQuery {
  readonly #statements = new Named<Prepared>();
  readonly #portals = new Named<Portal>();
  readonly #recent = new RecentParses();
  #batch = 0;
  /** How many Binds and Executes this batch has had. */
  #work = 0;
  /** A statement of this batch may have changed how the next is read, which the server reports only after Sync. */
  #dialectStale = false;
  readonly #unanswered: Unanswered;
  /** The open batch, if a guard went in front of it. */
  #guarded: { guard: Guard; frames: Buffer[]; spend(): void } | undefined;

  constructor(
    private readonly connection: BackendConnection,
    private readonly gate: TransactionGate,
    private readonly queue: ClientQueue,
  ) {
    this.#unanswered = new Unanswered(connection, gate);
  }

  /** For when the server has answered everything. Outside a block the portal ends with the batch, so it is not noted. */
  relayRead(chunk: Buffer): boolean {
    const { connection, gate } = this;
    const batch = connection.replies.status === "I" && !this.#dialectStale ? loneBatch(chunk) : undefined;
    if (!batch) return false;
    const parsed = batch.parseEnd > 0 ? this.#recent.get(chunk, connection.dialect, batch.parseEnd) : undefined;
    if (batch.parseEnd > 0 && parsed?.name !== batch.statement) return false;
    const prepared = parsed?.prepared ?? this.#statements.get(batch.statement);
    if (gate.classifications.recall(prepared?.key)?.is !== "read") return false;
    connection.relay(chunk, parsed && this.#statements.set(parsed.name, prepared, this.#batch));
    this.endBatch();
    return true;
  }

  parse(frame: Buffer): Turn {
    const { classifications } = this.gate;
    const { dialect } = this.connection;
    const seen = this.#dialectStale ? undefined : this.#recent.get(frame, dialect);
    if (seen && classifications.recall(seen.prepared.key))
      return this.connection.send(frame, this.#statements.set(seen.name, seen.prepared, this.#batch));

    const parsed = decodeParse(frame);
    const { name, text } = parsed;
    const key = this.#dialectStale && dependsOnDialect(text) ? undefined : classifications.keyOf(text);
    const send = (prepared: Prepared): void =>
      this.connection.send(frame, this.#statements.set(name, prepared, this.#batch));
    if (classifications.recall(key) || this.#guard(frame, name, key)) {
      const prepared = prepare(key, parsed, dialect);
      this.#recent.add(frame, dialect, name, prepared);
      return send(prepared);
    }

    return this.#step(async () => {
      const ask = this.#dialectStale && dependsOnDialect(text) && this.connection.replies.status !== "E";
      const prepared = prepare(key, parsed, ask ? await classifications.currentDialect() : this.connection.dialect);
      await this.#lookUp(prepared);
      send(prepared);
    });
  }

  bind(frame: Buffer): Turn {
    const { portal, statement: name } = decodeBind(frame);
    this.#work++;
    const send = (prepared: Prepared | undefined): void =>
      this.connection.send(
        frame,
        this.#portals.set(portal, prepared && { prepared, bind: frame, started: false }, this.#batch),
      );
    const known = this.#statements.isCertain(name, this.#batch) ? this.#statements.get(name) : undefined;
    if (known && (this.gate.classifications.recall(known.key) || this.#guard(frame, name, known.key)))
      return send(known);

    return this.#step(async () => {
      const prepared = this.#statements.get(name) ?? (await this.#madeBySql(name));
      if (prepared) await this.#lookUp(prepared);
      send(prepared);
    });
  }

  execute(frame: Buffer, syncFollows: boolean): Turn {
    const wholeBatch = ++this.#work === 2 && syncFollows;
    const name = executedPortal(frame);
    const known = this.#portals.isCertain(name, this.#batch) ? this.#portals.get(name) : undefined;
    const execute = (): Turn =>
      this.connection.replies.skipping ? undefined : this.#execute(frame, name, known, wholeBatch);
    return this.gate.catchUpFor(known?.prepared.key)?.then(execute) ?? execute();
  }

  #execute(frame: Buffer, name: string, known: Portal | undefined, wholeBatch: boolean): Turn {
    const cached = known && this.gate.classifications.recall(known.prepared.key);
    if (known?.started || cached?.is === "read") return this.connection.send(frame);
    const watcher = known && cached && this.#unanswered.pass(cached, known);
    if (watcher) return this.connection.send(frame, watcher);

    return this.#step(async () => {
      const portal = this.#portals.get(name);
      const statement = await (portal ? portal.prepared.parse() : this.#fetchFrom(name));
      if (!statement) this.connection.send(frame);
      else if (wholeBatch && portal && this.#canWait(statement, portal))
        await this.#runWaiting(statement, frame, portal);
      else await this.#run(statement, frame, portal);
    });
  }

  /** For a message that was never read. */
  refuse(fail: () => Promise<never>): Turn {
    return this.#step(fail);
  }

  close(frame: Buffer): void {
    const { ofPortal, name } = decodeClose(frame);
    this.connection.send(frame, (ofPortal ? this.#portals : this.#statements).set(name, undefined, this.#batch));
  }

  sync(): Turn {
    const { connection, gate } = this;
    const { written, endInvalidatesCache } = gate.transaction;
    this.endBatch();
    const guarded = this.#guarded;
    this.#guarded = undefined;
    guarded?.spend();
    const staysOpen = connection.replies.status === "T" && connection.replies.readiesOwed === 0;
    if ((!written || staysOpen) && !endInvalidatesCache && !this.#dialectStale && !guarded)
      return connection.send(SYNC);

    const route = (reply: Buffer, type: string) => (type === "Z" && guarded?.guard.failed ? undefined : reply);
    const send = (): Promise<Outcome> => connection.ask(SYNC, { route });
    return (async () => {
      // Otherwise the proof can follow the writes at once.
      if (written && (this.#unanswered.anyBegin || connection.replies.readiesOwed > 0)) await connection.settle();
      const commits = written && connection.replies.status === "I" && !connection.replies.skipping;
      try {
        await (commits ? gate.commits.commit(send, connection.replies.batchAtWork) : send());
      } catch (error) {
        this.#halt(error);
        await send();
      }
      this.#dialectStale = false;
      if (!guarded?.guard.failed) return;
      await guarded.guard.clear();
      this.queue.putBack(guarded.frames);
    })();
  }

  /** Sends a guard, if `first` begins a batch that has all come, and runs only this statement. */
  #guard(first: Buffer, statement: string, key: string | undefined): boolean {
    const { connection, gate } = this;
    const { settled, batchOpen, status } = connection.replies;
    const doubted = gate.classifications.recallDoubted(key);
    if (!doubted || !settled || batchOpen || status === "E" || this.#dialectStale) return false;
    const following = this.queue.peek(4);
    const frames = [first, ...following.slice(0, following.findIndex((frame) => frame[0] === SYNC[0]) + 1)];
    if (
      frames.some(({ length }) => length > LONGEST_GUARDED) ||
      loneBatch(Buffer.concat(frames))?.statement !== statement
    )
      return false;
    const guard = new Guard(connection, gate, doubted, status === "T");
    gate.classifications.trust(key, doubted);
    this.#guarded = { guard, frames, spend: () => gate.classifications.spend(key, doubted) };
    return true;
  }

  /** A simple query ends the batch as Sync does. */
  endBatch(): void {
    this.#batch++;
    this.#work = 0;
  }

  /** Portals do not outlive their transaction. */
  forgetPortals(): void {
    this.#portals.drop();
    this.#portals.dropUnnamed();
  }

  /** SQL's own PREPARE and DEALLOCATE share their names with Parse. */
  noteRun({ deallocates, prepares }: Statement): void {
    const name = deallocates ?? prepares;
    if (name !== undefined)
      this.#statements.drop(name === true ? undefined : encodeText(name, this.connection.dialect).toString("latin1"));
  }

  /** Runs once earlier batches are answered, so that the transaction's state and the names are known. */
  async #step(work: () => Promise<void>): Promise<void> {
    if (this.connection.replies.readiesOwed > 0 || this.#unanswered.any) await this.connection.settle();
    if (!this.connection.replies.skipping) await work().catch((error: unknown) => this.#halt(error));
  }

  #halt(error: unknown): void {
    if (!(error instanceof Halt)) throw error;
    if (error.report) this.connection.tell(error.report);
    this.connection.replies.skipping = true;
  }

  async #lookUp(prepared: Prepared): Promise<void> {
    const statement = await prepared.parse();
    if (statement && this.connection.replies.status !== "E") await this.gate.classify(statement);
  }

  /** Whether it is an autocommit statement that could be bound again after a rollback. */
  #canWait({ control }: Statement, { prepared, bind }: Portal): boolean {
    if (!this.gate.wait.enabled || control || this.connection.replies.status !== "I") return false;
    return this.#statements.get(decodeBind(bind).statement) === prepared;
  }

  async #runWaiting(statement: Statement, frame: Buffer, portal: Portal): Promise<void> {
    const { connection, gate } = this;
    // The replies to Parse, Bind and Describe stand, whichever attempt succeeds.
    await connection.settle();
    if (connection.replies.skipping) return;
    await gate.wait.around(async (again) => {
      if (again) {
        gate.refresh();
        await this.#lookUp(portal.prepared);
        if ((await connection.ask(portal.bind, UNSEEN_BIND)) !== "done") return;
      }
      await this.#run(statement, frame, portal);
      // Otherwise it is too late to run it again, and after COPY FROM the Sync that was seen is gone.
      if (connection.toClient?.withholding && !connection.replies.skipping) await gate.commits.proveAhead();
    });
  }

  async #run(statement: Statement, frame: Buffer, portal: Portal | undefined): Promise<void> {
    const { connection, gate } = this;
    const watcher = mayListTriggers(statement) ? WITHOUT_OUR_TRIGGERS : undefined;
    const ask = (): ReturnType<BackendConnection["ask"]> => connection.ask(frame, watcher);
    // Outside a block AND CHAIN is an error, so there is no commit to prove.
    const fails = statement.control?.kind === "commit" && statement.control.chain && connection.replies.status === "I";
    const send = fails ? ask : () => gate.control(statement, ask, connection.replies.batchAtWork);
    const sent = portal ? sentBy(portal) : { sql: () => statement.text, parameters: () => [] };
    const admitted = connection.replies.status === "E" ? undefined : await gate.admit(statement, sent);
    const { kind, standalone = false, invalidatesCache, uncacheable } = admitted?.classification ?? {};
    if (portal && kind !== "session") portal.started = admitted !== undefined;
    if (admitted && (await portal?.prepared.isSingle())) gate.classifications.remember(portal?.prepared.key, admitted);
    if (kind === "read" && !uncacheable && admitted?.decision.verdict === "allow") return connection.send(frame);

    const alone = standalone && connection.replies.status === "I" && !gate.transaction.written;
    this.#dialectStale ||=
      invalidatesCache === true || (statement.control !== undefined && gate.transaction.endInvalidatesCache);
    if ((await (admitted ? gate.run(admitted, { alone }, send) : send())) !== "done") return;
    if (statement.control) connection.replies.status = statusAfter(statement.control, connection.replies.status);
    this.noteRun(statement);
  }

  async #madeBySql(name: string): Promise<Prepared | undefined> {
    if (name === "" || this.connection.replies.status === "E") return undefined;
    const statement = await this.gate.classifications.sourceOf({ statement: this.#decoded(name) });
    return statement && standIn(statement);
  }

  /** A portal that no Bind made is a cursor, and executing it is a FETCH. */
  async #fetchFrom(name: string): Promise<Statement | undefined> {
    if (name === "") return undefined;
    const { dialect } = this.connection;
    const fetch = `fetch all from "${this.#decoded(name).replaceAll('"', '""')}"`;
    return (await parseQuery(encodeText(fetch, dialect), dialect)).statements[0];
  }

  #decoded(name: string): string {
    return decodeText(Buffer.from(name, "latin1"), this.connection.dialect);
  }
}

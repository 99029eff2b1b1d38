import { decodeText, encodeText } from "./classify/encoding.ts";
import { parseQuery, type Statement } from "./classify/parse.ts";
import type { TransactionControl } from "./classify/types.ts";
import { listsOurTrigger, mayListTriggers } from "./explain-rows.ts";
import { Halt } from "./halt.ts";
import { dependsOnDialect } from "./interpreter.ts";
import type { Link } from "./link.ts";
import { Named } from "./named.ts";
import { type Portal, prepare, type Prepared, RecentParses, sentBy, standIn } from "./prepared.ts";
import type { Supervisor } from "./supervisor.ts";
import { Unanswered } from "./unanswered.ts";
import { loneBatch } from "./wire/lone-messages.ts";
import { decodeBind, decodeClose, decodeParse, executedPortal, SYNC } from "./wire/messages.ts";
import type { TransactionStatus, Watcher } from "./wire/replies.ts";

/** Undefined when the message went out at once, and a promise when the next has to wait for it. */
export type Turn = Promise<void> | void;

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

/** Parse, Bind, Execute, Close and Sync. Familiar statements flow without waiting; anything else goes one step at a time. */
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

  constructor(
    private readonly link: Link,
    private readonly supervisor: Supervisor,
  ) {
    this.#unanswered = new Unanswered(link, supervisor);
  }

  /** For when the server has answered everything. Outside a block the portal ends with the batch, so it is not noted. */
  relayRead(chunk: Buffer): boolean {
    const { link, supervisor } = this;
    const batch = link.replies.status === "I" && !this.#dialectStale ? loneBatch(chunk) : undefined;
    if (!batch) return false;
    const parsed = batch.parseEnd > 0 ? this.#recent.get(chunk, link.dialect, batch.parseEnd) : undefined;
    if (batch.parseEnd > 0 && parsed?.name !== batch.statement) return false;
    const prepared = parsed?.prepared ?? this.#statements.get(batch.statement);
    if (supervisor.interpreter.recall(prepared?.key)?.is !== "read") return false;
    link.relay(chunk, parsed && this.#statements.set(parsed.name, prepared, this.#batch));
    this.endBatch();
    return true;
  }

  parse(frame: Buffer): Turn {
    const { interpreter } = this.supervisor;
    const { dialect } = this.link;
    const seen = this.#dialectStale ? undefined : this.#recent.get(frame, dialect);
    if (seen && interpreter.recall(seen.prepared.key))
      return this.link.send(frame, this.#statements.set(seen.name, seen.prepared, this.#batch));

    const parsed = decodeParse(frame);
    const { name, text } = parsed;
    const key = this.#dialectStale && dependsOnDialect(text) ? undefined : interpreter.keyOf(text);
    const send = (prepared: Prepared): void => this.link.send(frame, this.#statements.set(name, prepared, this.#batch));
    if (interpreter.recall(key)) {
      const prepared = prepare(key, parsed, dialect);
      this.#recent.add(frame, dialect, name, prepared);
      return send(prepared);
    }

    return this.#step(async () => {
      const ask = this.#dialectStale && dependsOnDialect(text) && this.link.replies.status !== "E";
      const prepared = prepare(key, parsed, ask ? await interpreter.currentDialect() : this.link.dialect);
      await this.#lookUp(prepared);
      send(prepared);
    });
  }

  bind(frame: Buffer): Turn {
    const { portal, statement: name } = decodeBind(frame);
    this.#work++;
    const send = (prepared: Prepared | undefined): void =>
      this.link.send(
        frame,
        this.#portals.set(portal, prepared && { prepared, bind: frame, started: false }, this.#batch),
      );
    const known = this.#statements.isCertain(name, this.#batch) ? this.#statements.get(name) : undefined;
    if (known && this.supervisor.interpreter.recall(known.key)) return send(known);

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
    const familiar = known && this.supervisor.interpreter.recall(known.prepared.key);
    if (known?.started || familiar?.is === "read") return this.link.send(frame);
    const watcher = known && familiar && this.#unanswered.pass(familiar, known);
    if (watcher) return this.link.send(frame, watcher);

    return this.#step(async () => {
      const portal = this.#portals.get(name);
      const statement = await (portal ? portal.prepared.parse() : this.#fetchFrom(name));
      if (!statement) this.link.send(frame);
      else if (wholeBatch && portal && this.#canWait(statement, portal))
        await this.#runWaiting(statement, frame, portal);
      else await this.#run(statement, frame, portal);
    });
  }

  close(frame: Buffer): void {
    const { ofPortal, name } = decodeClose(frame);
    this.link.send(frame, (ofPortal ? this.#portals : this.#statements).set(name, undefined, this.#batch));
  }

  sync(): Turn {
    const { link, supervisor } = this;
    const { written, unsettled } = supervisor.transaction;
    this.endBatch();
    const staysOpen = link.replies.status === "T" && link.replies.readiesOwed === 0;
    if ((!written || staysOpen) && !unsettled && !this.#dialectStale) return link.send(SYNC);

    return (async () => {
      if (this.#unanswered.any) await link.settle();
      const commits = written && link.replies.status === "I";
      if (commits) await link.settle();
      try {
        await (commits && !link.replies.skipping
          ? supervisor.commit(() => link.ask(SYNC), link.replies.batchAtWork)
          : link.ask(SYNC));
      } catch (error) {
        this.#halt(error);
        await link.ask(SYNC);
      }
      this.#dialectStale = false;
    })();
  }

  /** A simple query ends the batch as Sync does. */
  endBatch(): void {
    this.#batch++;
    this.#work = 0;
  }

  /** Portals do not outlive their transaction. */
  forgetPortals(): void {
    this.#portals.drop();
  }

  /** SQL's own PREPARE and DEALLOCATE share their names with Parse. */
  noteRun({ deallocates, prepares }: Statement): void {
    const name = deallocates ?? prepares;
    if (name !== undefined)
      this.#statements.drop(name === true ? undefined : encodeText(name, this.link.dialect).toString("latin1"));
  }

  /** Runs once earlier batches are answered, so that the transaction's state and the names are known. */
  async #step(work: () => Promise<void>): Promise<void> {
    if (this.link.replies.readiesOwed > 0 || this.#unanswered.any) await this.link.settle();
    if (!this.link.replies.skipping) await work().catch((error: unknown) => this.#halt(error));
  }

  #halt(error: unknown): void {
    if (!(error instanceof Halt)) throw error;
    if (error.report) this.link.tell(error.report);
    this.link.replies.skipping = true;
  }

  async #lookUp(prepared: Prepared): Promise<void> {
    const statement = await prepared.parse();
    if (statement && this.link.replies.status !== "E") await this.supervisor.classify(statement);
  }

  /** Whether it is an autocommit statement that could be bound again after a rollback. */
  #canWait({ control }: Statement, { prepared, bind }: Portal): boolean {
    if (!this.supervisor.wait.enabled || control || this.link.replies.status !== "I") return false;
    return this.#statements.get(decodeBind(bind).statement) === prepared;
  }

  async #runWaiting(statement: Statement, frame: Buffer, portal: Portal): Promise<void> {
    const { link, supervisor } = this;
    // The replies to Parse, Bind and Describe stand, whichever attempt succeeds.
    await link.settle();
    if (link.replies.skipping) return;
    await supervisor.wait.around(async (again) => {
      if (again) {
        supervisor.refresh();
        await this.#lookUp(portal.prepared);
        if ((await link.ask(portal.bind, UNSEEN_BIND)) !== "done") return;
      }
      await this.#run(statement, frame, portal);
      // Otherwise it is too late to run it again, and after COPY FROM the Sync that was seen is gone.
      if (link.toClient?.withholding && !link.replies.skipping) await supervisor.proveAhead();
    });
  }

  async #run(statement: Statement, frame: Buffer, portal: Portal | undefined): Promise<void> {
    const { link, supervisor } = this;
    const watcher = mayListTriggers(statement) ? WITHOUT_OUR_TRIGGERS : undefined;
    const ask = (): ReturnType<Link["ask"]> => link.ask(frame, watcher);
    // Outside a block AND CHAIN is an error, so there is no commit to prove.
    const fails = statement.control?.kind === "commit" && statement.control.chain && link.replies.status === "I";
    const send = fails ? ask : () => supervisor.control(statement, ask, link.replies.batchAtWork);
    const sent = portal ? sentBy(portal) : { sql: () => statement.text, parameters: () => [] };
    const admitted = link.replies.status === "E" ? undefined : await supervisor.admit(statement, sent);
    const { kind, standalone = false, unsettles, fleeting } = admitted?.classification ?? {};
    if (portal && kind !== "session") portal.started = admitted !== undefined;
    if (admitted && (await portal?.prepared.isSingle()))
      supervisor.interpreter.remember(portal?.prepared.key, admitted);
    if (kind === "read" && !fleeting && admitted?.decision.verdict === "allow") return link.send(frame);

    const alone = standalone && link.replies.status === "I" && !supervisor.transaction.written;
    this.#dialectStale ||= unsettles === true || (statement.control !== undefined && supervisor.transaction.unsettled);
    if ((await (admitted ? supervisor.run(admitted, { alone }, send) : send())) !== "done") return;
    if (statement.control) link.replies.status = statusAfter(statement.control, link.replies.status);
    this.noteRun(statement);
  }

  async #madeBySql(name: string): Promise<Prepared | undefined> {
    if (name === "" || this.link.replies.status === "E") return undefined;
    const statement = await this.supervisor.interpreter.sourceOf({ statement: this.#decoded(name) });
    return statement && standIn(statement);
  }

  /** A portal that no Bind made is a cursor, and executing it is a FETCH. */
  async #fetchFrom(name: string): Promise<Statement | undefined> {
    if (name === "") return undefined;
    const { dialect } = this.link;
    const fetch = `fetch all from "${this.#decoded(name).replaceAll('"', '""')}"`;
    return (await parseQuery(encodeText(fetch, dialect), dialect)).statements[0];
  }

  #decoded(name: string): string {
    return decodeText(Buffer.from(name, "latin1"), this.link.dialect);
  }
}

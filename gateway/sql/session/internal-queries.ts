import pg from "pg";
import { Stopwatch } from "../../../base/measurements.ts";
import { sqlFiles } from "../../../base/sql-file.ts";
import { Halt, Skipped } from "./halt.ts";
import type { BackendConnection } from "./backend-connection.ts";
import { typeOf } from "../wire/frames.ts";
import {
  bindAgain,
  bindBinary,
  callResult,
  close,
  describedTypes,
  describeStatement,
  execute,
  firstColumn,
  functionCall,
  type Parameter,
  parse,
  query,
  SYNC,
} from "../wire/messages.ts";
import type { Outcome, Watcher } from "../wire/replies.ts";
import { amendReport, reportField, reportFields } from "../wire/report.ts";

const callText = sqlFiles(new URL("calls/", import.meta.url));

/** Named, because an unnamed statement or a simple query would destroy the client's own unnamed statement. */
const NAME = "belay/gateway";
const CLOSES = [close("P", NAME), close("S", NAME)];

const RUNS_AGENTS_CODE = new Set(["prove", "rehearse", "probe"]);

/** These take the locks of the agent's statement, which its statement_timeout is there to limit. */
const TAKES_AGENTS_LOCKS = new Set(["rehearse", "schema", "probe", "probe-task"]);

const QUERY_CANCELED = "57014";
const MOST_LOGIN_TRIES = 50;

/** Keeps the replies to the gateway's own messages from the client. */
class Listener implements Watcher {
  readonly seesRows = true;
  value: Buffer | undefined;
  error: Buffer | undefined;
  parameterTypes: number[] = [];

  constructor(private readonly sharesNotices = false) {}

  // A property, so that it survives being copied into another watcher.
  readonly route = (frame: Buffer, type: string): Buffer | undefined => {
    if (type === "D") this.value = firstColumn(frame);
    if (type === "V") this.value = callResult(frame);
    if (type === "t") this.parameterTypes = describedTypes(frame);
    if (type === "E") this.error ??= frame;
    // Debugging output can print our plans, and the gateway's key with them.
    const shared = type === "N" && this.sharesNotices && !/^(LOG|DEBUG)/.test(reportField(frame, "V") ?? "");
    return shared ? withoutOurContext(frame) : undefined;
  };
}

/** A deferred constraint that fails inside the proof has to look as it would at the commit. */
function withoutOurContext(frame: Buffer): Buffer {
  // Latin-1 keeps the bytes, whatever the client's encoding.
  const context = reportFields(frame).get("W")?.toString("latin1") ?? "";
  const theirs = context.split("\n").filter((line) => !/\bbelay[./]|set constraints all immediate/.test(line));
  return amendReport(frame, { W: theirs.join("\n") || null });
}

/** Runs the gateway's own queries on the agent's connection, between the agent's messages. */
export class InternalQueries {
  /** Of the actions that these queries hold up. */
  stopwatch = new Stopwatch("sql");
  /** By a call's name, the routine that does the same from a FunctionCall, which the server need not parse or plan. */
  routines: Record<string, number> = {};
  /** The client may have set a statement_timeout, which is meant for its own statements. */
  liftsTimeout = false;

  constructor(
    private readonly connection: BackendConnection,
    private readonly key: string,
  ) {}

  /** Runs `calls/NAME.sql`, which takes and gives JSON. */
  call<Answer>(name: string, request?: object): Promise<Answer> {
    return this.callAsItIs(name, request && { key: this.key, ...request });
  }

  /** A call in a transaction of its own. A short statement_timeout can end even the SET that lifts it, so it tries again. */
  async callAtLogin<Answer>(name: string, request?: object): Promise<Answer> {
    for (let tries = 1; ; tries++) {
      try {
        await this.abandonTransaction();
        const begun = new Listener();
        this.connection.send(query(callText("begin-login")), begun);
        const answer = await this.call<Answer>(name, request).catch((error: unknown) => {
          throw begun.error ? new Halt(begun.error) : error;
        });
        await this.command("commit");
        this.liftsTimeout = begun.value?.toString() !== "0";
        return answer;
      } catch (error) {
        const timedOut = error instanceof Halt && error.report && reportField(error.report, "C") === QUERY_CANCELED;
        if (!timedOut || tries === MOST_LOGIN_TRIES) throw error;
      }
    }
  }

  protected async callAsItIs<Answer>(name: string, request?: object): Promise<Answer> {
    // The proof runs the agent's deferred triggers, whose notices are the agent's.
    const { value } = await this.#exchange(this.#callFrames(name, request), new Listener(name === "prove"));
    if (!value) throw new Error(`the call ${name} returned no row`);
    return JSON.parse(value.toString());
  }

  /** Calls a routine that needs no key. Undefined if it returns null. */
  async callRoutine<Answer>(
    { routine, name }: { routine: number; name: string },
    request: unknown,
  ): Promise<Answer | undefined> {
    const parameter = Buffer.from(JSON.stringify(request));
    const frames = this.#takesFunctionCall
      ? [functionCall(routine, parameter)]
      : this.#untimed(this.#statement(`select belay.${pg.escapeIdentifier(name)}($1)`, [parameter]));
    const { value } = await this.#exchange(frames, new Listener());
    return value?.length ? JSON.parse(value.toString()) : undefined;
  }

  /** Sends a call without waiting. Its error goes to the client, and the function that it returns then says so. */
  callAhead(name: string, request: object): () => boolean {
    let failed = false;
    const route = (frame: Buffer, type: string): Buffer | undefined => {
      failed ||= type === "E";
      return type === "E" ? withoutOurContext(frame) : undefined;
    };
    for (const frame of this.#ended(this.#callFrames(name, { key: this.key, ...request })))
      this.connection.send(frame, { seesRows: true, route });
    return () => failed;
  }

  async command(sql: string): Promise<void> {
    await this.#exchange(this.#statement(sql, []), new Listener(true));
  }

  /** Sends a command without waiting and without a Sync, so that Postgres skips what follows if it fails. The error is the client's. */
  commandInBatch(sql: string): void {
    this.#sendInBatch(this.#statement(sql, []), () => false);
  }

  /** The same for a call that needs no key, and has no answer but an error. */
  callInBatch(name: string, request: object, isOurs: (error: Buffer) => boolean): void {
    const parameter = Buffer.from(JSON.stringify(request));
    this.#sendInBatch(this.#untimed(this.#statement(callText(name), [parameter])), isOurs);
  }

  #sendInBatch(frames: Buffer[], isOurs: (error: Buffer) => boolean): void {
    const isEcho = this.connection.replies.watchForEcho();
    const route = (frame: Buffer, type: string): Buffer | undefined =>
      type === "E" && !isEcho(frame, type) && !isOurs(frame) ? withoutOurContext(frame) : undefined;
    for (const frame of frames) this.connection.send(frame, { seesRows: true, route });
  }

  /** The parameters of one of the client's statements, each as a literal with the type that the server gives it. */
  async literalsOf(text: Buffer, parameters: Parameter[]): Promise<string[]> {
    const declared = parameters.map(({ type }) => type);
    const describing = [...CLOSES, parse(NAME, text, declared), describeStatement(NAME), ...CLOSES];
    const { parameterTypes } = await this.#exchange(describing, new Listener());
    const literals = parameterTypes.map(
      (type, index) =>
        `pg_catalog.format('(%L::%s)', $${index + 1}, pg_catalog.format_type(${type}::pg_catalog.oid, -1))`,
    );
    const sql = Buffer.from(`select belay.pack(pg_catalog.to_jsonb(array[${literals.join()}]))`);
    const frames = [parse(NAME, sql, parameterTypes), bindAgain(NAME, parameters), execute(NAME), ...CLOSES];
    const { value } = await this.#exchange(frames, new Listener());
    return JSON.parse(String(value));
  }

  /** The server's own objection to a statement, without running it. */
  async objectionTo(text: Buffer): Promise<Buffer | undefined> {
    const listener = new Listener();
    await this.#send([...CLOSES, parse(NAME, text), ...CLOSES], listener);
    // It objects to several statements only because it was asked by a Parse.
    return listener.error && reportField(listener.error, "R") !== "exec_parse_message" ? listener.error : undefined;
  }

  /** Makes the server fail, so that the transaction and the batch end up just as they do after any error. */
  async provokeError(): Promise<void> {
    await this.objectionTo(Buffer.from("refused by belay"));
  }

  /** A query destroys the unnamed statement, and so must one that was stopped before it reached the server. */
  async closeUnnamed(): Promise<void> {
    await this.#send([close("S", "")], new Listener());
  }

  /** Ends the open batch without the client hearing of it. */
  async sync(): Promise<void> {
    await this.connection.ask(SYNC, new Listener());
  }

  /** Rolls back and leaves the server idle, from any state. */
  async abandonTransaction(): Promise<void> {
    const { replies } = this.connection;
    await this.connection.settle();
    // A Sync would commit an implicit transaction that has not failed.
    if (replies.batchOpen && !replies.skipping) await this.provokeError();
    if (replies.batchOpen) await this.sync();
    if (replies.status !== "I") await this.command("rollback");
  }

  #callFrames(name: string, request?: object): Buffer[] {
    const parameter = request && Buffer.from(JSON.stringify(request));
    const routine = this.routines[name];
    if (routine && parameter && this.#takesFunctionCall) return [functionCall(routine, parameter)];
    const precaution = RUNS_AGENTS_CODE.has(name) ? this.#statement(callText("hide-parameters"), []) : [];
    const frames = [...precaution, ...this.#statement(callText(name), parameter ? [parameter] : [])];
    return TAKES_AGENTS_LOCKS.has(name) ? frames : this.#untimed(frames);
  }

  get #takesFunctionCall(): boolean {
    return !this.connection.replies.batchOpen && !this.liftsTimeout;
  }

  #untimed(frames: Buffer[]): Buffer[] {
    if (!this.liftsTimeout) return frames;
    return [
      ...this.#statement(callText("lift-timeout"), []),
      ...frames,
      ...this.#statement(callText("restore-timeout"), []),
    ];
  }

  #statement(sql: string, parameters: Buffer[]): Buffer[] {
    // Closed first too, since an error leaves them open.
    return [...CLOSES, parse(NAME, sql), bindBinary(NAME, parameters), execute(NAME), ...CLOSES];
  }

  async #exchange(frames: Buffer[], listener: Listener): Promise<Listener> {
    const { replies } = this.connection;
    const isEcho = replies.watchForEcho();
    const route = (frame: Buffer, type: string) => (isEcho(frame, type) ? undefined : listener.route(frame, type));
    const outcome = await this.#send(frames, { seesRows: true, route });
    if (listener.error) throw new Halt(withoutOurContext(listener.error));
    if (outcome !== "done") throw new Skipped();
    return listener;
  }

  /** From here on a call goes out at once, so that the client's message can be sent behind it. */
  async readyToSendAhead(): Promise<void> {
    if (this.#mustSettle) await this.connection.settle();
  }

  get #mustSettle(): boolean {
    const { batchOpen, batchAtWork, settled } = this.connection.replies;
    return batchOpen && !batchAtWork && !settled;
  }

  async #send(frames: Buffer[], watcher: Watcher): Promise<Outcome> {
    if (this.#mustSettle) await this.connection.settle();
    const all = this.#ended(frames);
    let outcome: Outcome = "done";
    const finish = (its: Outcome): void => {
      if (outcome === "done") outcome = its;
    };
    for (const frame of all.slice(0, -1)) this.connection.send(frame, { ...watcher, finish });
    finish(await this.connection.ask(all.at(-1) ?? SYNC, watcher));
    return outcome;
  }

  /**
   * A Sync would commit the work of the client's batch, or end its error. Otherwise, leaving ours open would put the
   * client's next statement in a pipeline, where VACUUM cannot run.
   */
  #ended(frames: Buffer[]): Buffer[] {
    const { batchAtWork, batchOpen, skipping } = this.connection.replies;
    return batchAtWork || (batchOpen && skipping) || typeOf(frames[0] ?? SYNC) === "F" ? frames : [...frames, SYNC];
  }
}

import type { Socket } from "node:net";
import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import { ExtendedQuery, type Turn } from "./extended-query.ts";
import { type Link, LinkClosed } from "./link.ts";
import { SimpleQuery } from "./simple-query.ts";
import type { Supervisor } from "./supervisor.ts";
import { HEADER_BYTES } from "./wire/encode.ts";
import { ClientFrames, FramingError, typeOf } from "./wire/frames.ts";
import { isLoneQuery } from "./wire/lone-messages.ts";
import { copyFail, FLUSH, queryText, SYNC } from "./wire/messages.ts";
import { kept, readFrom } from "./wire/sockets.ts";

const LINGER_MS = 1000;
/** So long, the work of a client that has vanished may go on. */
const ORPHAN_MS = 1000;
const MOST_BYTES_QUEUED = 16 * 1024;

export const SHUTTING_DOWN = "the gateway is shutting down";

export interface ConversationParts {
  client: Socket;
  server: Socket;
  link: Link;
  supervisor: Supervisor;
  log: Logger;
  messageBytes: number;
}

/** Takes a logged-in client's messages in order, and gives each to the code for its protocol. */
export class Conversation {
  readonly #frames: ClientFrames;
  readonly #extended: ExtendedQuery;
  #queue: Buffer[] = [];
  #next = 0;
  #bytesQueued = 0;
  /** A message is still being dealt with, and the next has to wait. */
  #busy = false;
  #clientGoneAt: number | undefined;
  #draining = false;
  #ended = false;

  constructor(private readonly parts: ConversationParts) {
    const { client, server, link, supervisor } = parts;
    this.#frames = new ClientFrames(parts.messageBytes);
    this.#extended = new ExtendedQuery(link, supervisor);
    link.events = {
      onWritable: () => this.#pump(),
      onFault: (error) => this.#fail(error),
      onIdle: () => {
        supervisor.noteIdle();
        this.#extended.forgetPortals();
      },
    };
    const leave = (): void => {
      this.#clientGoneAt ??= performance.now();
      supervisor.wait.abandon();
      this.#pump();
    };
    client.on("end", leave).on("close", leave);
    server.on("close", () => this.end("08006", "the connection to Postgres was lost"));
    readFrom(client, (chunk) => {
      if (!this.#relayRead(chunk)) this.#pump(kept(chunk));
    });
  }

  /** Acts on a cancel request. False if the server is at work, and has to be sent the request too. */
  cancel(): boolean {
    const { link, supervisor } = this.parts;
    if (supervisor.wait.cancel()) return true;
    if (this.#busy || this.#next < this.#queue.length || this.#frames.midMessage) supervisor.cancel();
    return link.replies.settled;
  }

  /**
   * The client vanished, and Postgres, which would not notice, is still at work for it. A commit is left to finish. So
   * is a statement outside any transaction, such as CREATE INDEX CONCURRENTLY, which would stay half done.
   */
  get isOrphaned(): boolean {
    if (this.#ended || this.#clientGoneAt === undefined) return false;
    const { link, supervisor } = this.parts;
    const saidGoodbye = link.saidFarewell || this.#queue.some((frame) => typeOf(frame) === "X");
    const runsAlone = this.#busy && supervisor.changesAlone;
    return !saidGoodbye && !runsAlone && !supervisor.lost.doubt && performance.now() - this.#clientGoneAt > ORPHAN_MS;
  }

  /** Ends the connection if it is between transactions, and else lets it begin no other. */
  drain(): void {
    this.#draining = true;
    const { settled, status, batchOpen } = this.parts.link.replies;
    if (!this.#busy && settled && status === "I" && !batchOpen) this.end("57P01", SHUTTING_DOWN);
  }

  /** Closes both sides. The server rolls back whatever is open. */
  end(code: string, reason: string): void {
    this.#dismissClient(code, reason);
    this.parts.link.close();
  }

  /**
   * The same, but a running statement is cancelled, since it would not notice and would keep its locks. That comes
   * first, because a pooler drops the cancel request of a client that has left.
   */
  async interrupt(code: string, reason: string, cancel: () => Promise<void>): Promise<void> {
    const { link, server } = this.parts;
    if (link.replies.settled) return this.end(code, reason);
    this.#dismissClient(code, reason);
    link.stop();
    await cancel();
    server.destroy();
  }

  #dismissClient(code: string, reason: string): void {
    if (this.#ended) return;
    this.#ended = true;
    const { client, link, supervisor } = this.parts;
    supervisor.wait.abandon();
    const message = `belay: ${reason}${supervisor.lost.doubt}`;
    if (!link.saidFarewell) link.tell(supervisor.report({ severity: "FATAL", code, message }));
    link.flushToClient();
    // Closing with bytes unread would reset the connection, and the client might never see why.
    client.end().resume();
    setTimeout(() => client.destroy(), LINGER_MS).unref();
  }

  #fail(error: unknown): void {
    if (error instanceof LinkClosed) return;
    if (error instanceof FramingError) return this.end("08P01", error.message);
    this.parts.log.error({ err: error }, `Closed an agent's connection: ${messageOf(error)}`);
    this.end(
      "58000",
      "the gateway could not go on, so nothing of the open transaction was committed; its log says why",
    );
  }

  /** A familiar read that comes alone goes on as it came, without being cut up. False if the chunk is anything else. */
  #relayRead(chunk: Buffer): boolean {
    const { link, supervisor } = this.parts;
    const isAtRest = this.#queue.length === 0 && !this.#busy && link.replies.settled && !link.replies.batchOpen;
    if (!isAtRest || this.#draining || this.#ended || !this.#frames.startsWith(chunk)) return false;
    supervisor.refresh();
    if (!isLoneQuery(chunk)) return this.#extended.relayRead(chunk);
    if (chunk.at(-1) !== 0) return false;
    const isRead = supervisor.interpreter.recall(supervisor.interpreter.keyOf(queryText(chunk)))?.is === "read";
    if (isRead) link.relay(chunk);
    return isRead;
  }

  #pump(chunk?: Buffer): void {
    if (this.#ended) return;
    const { client, link } = this.parts;
    try {
      if (chunk) this.#frames.push(chunk, this.#queue);
      for (let frame = this.#queue[this.#next]; frame && !link.congested; frame = this.#queue[this.#next]) {
        if (this.#draining) this.drain();
        if (this.#ended) return;
        if (link.replies.copyingIn) this.#copy(frame);
        else if (this.#busy) break;
        else this.#take(frame);
      }
      link.flush();
    } catch (error) {
      return this.#fail(error);
    }

    if (this.#next < this.#queue.length) {
      // A paused socket would not tell that the client has gone.
      if (chunk && (this.#bytesQueued += chunk.length) > MOST_BYTES_QUEUED) client.pause();
      return;
    }
    this.#queue = [];
    this.#next = this.#bytesQueued = 0;
    if (!this.#busy && !this.#frames.midMessage) this.parts.supervisor.pendingCancel.forget();
    if (this.#clientGoneAt !== undefined && (!this.#busy || link.replies.copyingIn)) link.hangUp();
    else if (client.isPaused()) client.resume();
  }

  #copy(frame: Buffer): void {
    const { link } = this.parts;
    const type = typeOf(frame);
    // Any other message waits its turn: sent now, it would run unjudged if the COPY had just failed.
    const belongs = "dcfHS".includes(type);
    if (belongs) this.#next++;
    if (type === "d") this.parts.supervisor.transaction.transcript.addCopyData(frame.subarray(HEADER_BYTES));
    // The server ignores Flush and Sync during COPY, and owes no answer to them.
    if (type !== "H" && type !== "S")
      link.send(belongs ? frame : copyFail("the client sent something other than COPY data"));
    if (!link.replies.copyingIn && link.replies.batchOpen) link.send(FLUSH);
  }

  #take(frame: Buffer): void {
    this.#next++;
    const turn = this.#dispatch(frame);
    if (!turn) return;
    this.#busy = true;
    turn.then(
      () => {
        this.#busy = false;
        this.#pump();
      },
      (error: unknown) => this.#fail(error),
    );
  }

  #dispatch(frame: Buffer): Turn {
    const { link, supervisor } = this.parts;
    const type = typeOf(frame);
    if (type === "X") return this.#terminate();
    if (type === "S") return this.#extended.sync();
    if (link.replies.skipping) return undefined;
    supervisor.refresh();
    switch (type) {
      case "Q":
        return this.#query(frame);
      case "F":
        return this.#simple().functionCall(frame);
      case "P":
        return this.#extended.parse(frame);
      case "B":
        return this.#extended.bind(frame);
      case "E":
        return this.#extended.execute(frame, this.#queue[this.#next]?.[0] === SYNC[0]);
      case "C":
        return this.#extended.close(frame);
      case "D":
      case "H":
        return link.send(frame);
      default:
        // COPY data that arrives after its COPY has failed, which the server would drop too.
        return undefined;
    }
  }

  #terminate(): void {
    this.parts.link.saidFarewell = true;
    this.#clientGoneAt ??= performance.now();
    this.#next = this.#queue.length;
  }

  #query(frame: Buffer): Turn {
    const { link, supervisor } = this.parts;
    const key = supervisor.interpreter.keyOf(queryText(frame));
    const familiar = link.replies.batchOpen ? undefined : supervisor.interpreter.recall(key);
    if (familiar?.is === "read") return link.send(frame);
    const simple = this.#simple();
    return familiar && link.replies.settled ? simple.familiar(familiar, frame, key) : simple.query(frame, key);
  }

  #simple(): SimpleQuery {
    this.#extended.endBatch();
    return new SimpleQuery(this.parts.link, this.parts.supervisor, (statement) => this.#extended.noteRun(statement));
  }
}

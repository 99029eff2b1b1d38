import type { Socket } from "node:net";
import { messageOf } from "../../../base/errors.ts";
import type { Logger } from "../../../base/log.ts";
import { ExtendedQuery, type Turn } from "./extended-query.ts";
import { type BackendConnection, BackendClosed } from "./backend-connection.ts";
import { Halt, settleOrHalt } from "./halt.ts";
import { SimpleQuery } from "./simple-query.ts";
import type { TransactionGate } from "../commit/transaction-gate.ts";
import { HEADER_BYTES } from "../wire/encode.ts";
import { ClientFrames, FramingError, typeOf, wasDropped } from "../wire/frames.ts";
import { isLoneQuery } from "../wire/lone-messages.ts";
import { copyFail, FLUSH, queryText, SYNC } from "../wire/messages.ts";
import { kept, readFrom } from "../wire/sockets.ts";
import { noRoomReport } from "../wire/statement-memory.ts";

const LINGER_MS = 1000;
/** So long, the work of a client that has vanished may go on. */
const ORPHAN_MS = 1000;
const MOST_BYTES_QUEUED = 16 * 1024;

export const SHUTTING_DOWN = "the gateway is shutting down";

export interface ClientSessionParts {
  client: Socket;
  server: Socket;
  connection: BackendConnection;
  gate: TransactionGate;
  log: Logger;
  messageBytes: number;
}

/** Takes a logged-in client's messages in order, and gives each to the code for its protocol. */
export class ClientSession {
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

  constructor(private readonly parts: ClientSessionParts) {
    const { client, server, connection, gate } = parts;
    this.#frames = new ClientFrames(parts.messageBytes);
    this.#extended = new ExtendedQuery(connection, gate, {
      peek: (count) => this.#queue.slice(this.#next, this.#next + count),
      putBack: (frames) => this.#queue.splice(this.#next, 0, ...frames),
    });
    connection.events = {
      onWritable: () => this.#pump(),
      onFault: (error) => this.#fail(error),
      onIdle: () => {
        gate.noteIdle();
        this.#extended.forgetPortals();
      },
    };
    const leave = (): void => {
      this.#clientGoneAt ??= performance.now();
      gate.wait.abandon();
      this.#pump();
    };
    client.on("end", leave).on("close", leave);
    server.on("close", () => this.end("08006", "the connection to Postgres was lost"));
    readFrom(client, (chunk) => this.#receive(chunk));
  }

  /** Acts on a cancel request. False if the server is at work, and has to be sent the request too. */
  cancel(): boolean {
    const { connection, gate } = this.parts;
    if (gate.wait.cancel()) return true;
    if (this.#busy || this.#next < this.#queue.length || this.#frames.midMessage) gate.cancel();
    return connection.replies.settled;
  }

  /**
   * The client vanished, and Postgres, which would not notice, is still at work for it. A commit is left to finish. So
   * is a statement outside any transaction, such as CREATE INDEX CONCURRENTLY, which would stay half done.
   */
  get isOrphaned(): boolean {
    if (this.#ended || this.#clientGoneAt === undefined) return false;
    const { connection, gate } = this.parts;
    const saidGoodbye = connection.saidFarewell || this.#queue.some((frame) => typeOf(frame) === "X");
    const runsAlone = this.#busy && gate.changesAlone;
    return (
      !saidGoodbye && !runsAlone && !gate.lost.unknownOutcome && performance.now() - this.#clientGoneAt > ORPHAN_MS
    );
  }

  /** Ends the connection if it is between transactions, and else lets it begin no other. */
  drain(): void {
    this.#draining = true;
    const { settled, status, batchOpen } = this.parts.connection.replies;
    if (!this.#busy && settled && status === "I" && !batchOpen) this.end("57P01", SHUTTING_DOWN);
  }

  /** Closes both sides. The server rolls back whatever is open. */
  end(code: string, reason: string): void {
    this.#dismissClient(code, reason);
    this.parts.connection.close();
  }

  /**
   * The same, but a running statement is cancelled, since it would not notice and would keep its locks. That comes
   * first, because a pooler drops the cancel request of a client that has left.
   */
  async interrupt(code: string, reason: string, cancel: () => Promise<void>): Promise<void> {
    const { connection, server } = this.parts;
    if (connection.replies.settled) return this.end(code, reason);
    this.#dismissClient(code, reason);
    connection.stop();
    await cancel();
    server.destroy();
  }

  #dismissClient(code: string, reason: string): void {
    if (this.#ended) return;
    this.#ended = true;
    const { client, connection, gate } = this.parts;
    gate.wait.abandon();
    const message = `belay: ${reason}${gate.lost.unknownOutcome}`;
    if (!connection.saidFarewell) connection.tell(gate.report({ severity: "FATAL", code, message }));
    connection.flushToClient();
    // Closing with bytes unread would reset the connection, and the client might never see why.
    client.end().resume();
    setTimeout(() => client.destroy(), LINGER_MS).unref();
  }

  #fail(error: unknown): void {
    if (error instanceof BackendClosed) return;
    if (error instanceof FramingError) return this.end("08P01", error.message);
    this.parts.log.error({ err: error }, `Closed an agent's connection: ${messageOf(error)}`);
    this.end(
      "58000",
      "the gateway could not go on, so nothing of the open transaction was committed; its log says why",
    );
  }

  /** A read that comes alone, and whose verdict is cached, goes on as it came, without being cut up. */
  #receive(chunk: Buffer): void {
    const { connection, gate } = this.parts;
    const isAtRest =
      this.#queue.length === 0 && !this.#busy && connection.replies.settled && !connection.replies.batchOpen;
    if (!isAtRest || this.#draining || this.#ended || !this.#frames.startsWith(chunk)) return this.#pump(kept(chunk));
    gate.refresh();
    if (!isLoneQuery(chunk)) return this.#extended.relayRead(chunk) ? undefined : this.#pump(kept(chunk));
    const key = chunk.at(-1) === 0 ? gate.classifications.keyOf(queryText(chunk)) : undefined;
    if (gate.classifications.recall(key)?.is === "read") connection.relay(chunk);
    else this.#pump(kept(chunk), key);
  }

  /** `key` is given if the chunk is one Query, whose key in the cache has been worked out. */
  #pump(chunk?: Buffer, key?: string): void {
    if (this.#ended) return;
    const { client, connection } = this.parts;
    try {
      if (chunk) this.#frames.push(chunk, this.#queue);
      for (let frame = this.#queue[this.#next]; frame && !connection.congested; frame = this.#queue[this.#next]) {
        if (this.#draining) this.drain();
        if (this.#ended) return;
        if (connection.replies.copyingIn) this.#copy(frame);
        else if (this.#busy) break;
        else this.#take(frame, key);
      }
      connection.flush();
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
    if (!this.#busy && !this.#frames.midMessage) this.parts.gate.pendingCancel.forget();
    if (this.#clientGoneAt !== undefined && (!this.#busy || connection.replies.copyingIn)) connection.hangUp();
    else if (client.isPaused()) client.resume();
  }

  #copy(frame: Buffer): void {
    const { connection } = this.parts;
    const type = typeOf(frame);
    // Any other message waits its turn: sent now, it would run unjudged if the COPY had just failed.
    const belongs = "dcfHS".includes(type);
    if (belongs) this.#next++;
    if (belongs && wasDropped(frame)) {
      connection.send(copyFail(noRoomReport(frame).message));
      return connection.replies.batchOpen ? connection.send(FLUSH) : undefined;
    }
    if (type === "d") this.parts.gate.transaction.transcript.addCopyData(frame.subarray(HEADER_BYTES));
    // The server ignores Flush and Sync during COPY, and owes no answer to them.
    if (type !== "H" && type !== "S")
      connection.send(belongs ? frame : copyFail("the client sent something other than COPY data"));
    if (!connection.replies.copyingIn && connection.replies.batchOpen) connection.send(FLUSH);
  }

  #take(frame: Buffer, key?: string): void {
    this.#next++;
    const turn = this.#dispatch(frame, key);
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

  #dispatch(frame: Buffer, key?: string): Turn {
    const { connection, gate } = this.parts;
    const type = typeOf(frame);
    if (type === "X") return this.#terminate();
    if (type === "S") return this.#extended.sync();
    if (connection.replies.skipping) return undefined;
    gate.refresh();
    if (wasDropped(frame) && type !== "d") return this.#refuse(frame);
    switch (type) {
      case "Q":
        return this.#query(frame, key);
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
        return connection.send(frame);
      default:
        // COPY data that arrives after its COPY has failed, which the server would drop too.
        return undefined;
    }
  }

  /** The message fails as if the server had had no memory for it. */
  #refuse(header: Buffer): Turn {
    const { connection, gate } = this.parts;
    const fail = async (): Promise<never> => {
      await settleOrHalt(connection);
      await gate.internal.provokeError();
      throw new Halt(gate.report(noRoomReport(header)));
    };
    return "QF".includes(typeOf(header)) ? this.#simple().refuse(fail) : this.#extended.refuse(fail);
  }

  #terminate(): void {
    this.parts.connection.saidFarewell = true;
    this.#clientGoneAt ??= performance.now();
    this.#next = this.#queue.length;
  }

  #query(frame: Buffer, key = this.parts.gate.classifications.keyOf(queryText(frame))): Turn {
    const { connection, gate } = this.parts;
    const cached = connection.replies.batchOpen ? undefined : gate.classifications.recall(key);
    if (cached?.is === "read") return connection.send(frame);
    const simple = this.#simple();
    return cached && connection.replies.settled ? simple.cached(cached, frame, key) : simple.query(frame, key);
  }

  #simple(): SimpleQuery {
    this.#extended.endBatch();
    return new SimpleQuery(this.parts.connection, this.parts.gate, (statement) => this.#extended.noteRun(statement));
  }
}

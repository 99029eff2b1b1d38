import type { Socket } from "node:net";
import { type Dialect, USUAL_DIALECT } from "../classify/types.ts";
import { HEADER_BYTES } from "../wire/encode.ts";
import { ServerFrames, typeOf } from "../wire/frames.ts";
import { readFrom } from "../wire/sockets.ts";
import { decodeParameterStatus, FLUSH, query, TERMINATE } from "../wire/messages.ts";
import { Outbox } from "../wire/outbox.ts";
import { type Outcome, Replies, type Watcher } from "../wire/replies.ts";

/** The server's side of the connection ended while an answer was awaited. */
export class BackendClosed extends Error {}

const LINGER_MS = 1000;

/**
 * A pooler would hand the backend to the application with belay.capture still defined. PgBouncer closes one that is left
 * in a transaction, and for a pooler that does not, the DISCARD ALL has untied it from its run.
 */
const LAST_WORDS_TO_POOLER = ["discard all", "begin"].map((sql) => query(sql));

export interface BackendEvents {
  /** The server can take more: it has drained its socket, or has asked for COPY data. */
  onWritable(): void;
  /** The server is idle, so whatever transaction there was has ended. */
  onIdle(): void;
  onFault(error: unknown): void;
}

/** One agent's connection to Postgres: it sends messages, and passes replies on or hands them to the gateway. */
export class BackendConnection {
  readonly replies = new Replies();
  /** A new object whenever it changes. */
  dialect: Dialect = USUAL_DIALECT;
  applicationName = "";
  /** The client has heard why the connection ends, or has ended it itself. */
  saidFarewell = false;
  events: BackendEvents = { onWritable() {}, onIdle() {}, onFault() {} };
  readonly #toServer: Outbox;
  readonly toClient: Outbox | undefined;
  readonly #frames: ServerFrames;
  readonly #waiting = new Set<(error: BackendClosed) => void>();
  #onSettled: (() => void) | undefined;
  /** The last ParameterStatus of each name. */
  readonly #settings = new Map<string, Buffer>();
  #held: { notifications: Buffer[]; settingsBefore: Map<string, Buffer | undefined> } | undefined;
  #closed = false;
  /** The other end is a proxy or a pooler, so the backend may outlive the connection. */
  #isProxied = false;

  /** Without a client, what would go to it is dropped. */
  constructor(
    private readonly server: Socket,
    private readonly greeting: Buffer[],
    readonly client?: Socket,
  ) {
    for (const frame of greeting) if (typeOf(frame) === "S") this.#noteParameter(frame);
    this.#toServer = new Outbox(server, () => {});
    this.toClient = client && new Outbox(client, () => server.pause());
    this.#frames = new ServerFrames({
      streamsRows: () => !this.replies.watchesRows,
      passes: (type, firstByte) => this.replies.pass(type, firstByte) && this.#noteIdle(type),
      route: (frame) => this.#route(frame),
      forward: (bytes) => this.toClient?.add(bytes),
    });
    client?.on("drain", () => server.resume()).on("close", () => server.resume());
    server.on("drain", () => this.events.onWritable());
    server.on("close", () => this.stop());
    readFrom(
      server,
      (chunk) => this.#receive(chunk),
      () => this.toClient?.holdsBytes === true,
    );
  }

  get congested(): boolean {
    return this.server.writableNeedDrain;
  }

  /** Postgres puts a backend's pid in its cancel key. A proxy makes up a key of its own. */
  noteBackend(pid: number): void {
    this.#isProxied = this.greeting.find((frame) => typeOf(frame) === "K")?.readInt32BE(HEADER_BYTES) !== pid;
  }

  /** Queues a message. The caller flushes. */
  send(frame: Buffer, watcher?: Watcher): void {
    if (!this.#closed && this.replies.expect(typeOf(frame), watcher)) this.#toServer.add(frame);
  }

  flush(): void {
    this.#toServer.flush();
  }

  /** Sends a Query, or a batch up to its Sync, at once. Only the Parse that a batch may begin with can be watched. */
  relay(request: Buffer, parse?: Watcher): void {
    if (parse) this.replies.expect("P", parse);
    this.replies.expect("S");
    this.#toServer.add(request);
    this.#toServer.flush();
  }

  /** Sends a message and waits for the end of its answer. */
  ask(frame: Buffer, watcher: Omit<Watcher, "finish"> = {}): Promise<Outcome> {
    return this.#wait((finish) => this.send(frame, { finish, ...watcher }));
  }

  /** Waits until the server has answered everything, so that its state is known. */
  async settle(): Promise<void> {
    if (!this.replies.settled) await this.#wait<void>((resolve) => (this.#onSettled = resolve));
  }

  /** Sends the client a message of the gateway's own, unless it is in the middle of a row. */
  tell(frame: Buffer): void {
    if (this.#frames.midRow) return;
    this.toClient?.add(frame);
    this.toClient?.flushSoon();
  }

  /** Postgres sends notifications and changed settings at the end of a query, which the gateway may send in pieces. */
  holdNews(): void {
    this.#held = { notifications: [], settingsBefore: new Map() };
  }

  releaseNews(): void {
    for (const frame of this.#held?.notifications ?? []) this.tell(frame);
    for (const [name, before] of this.#held?.settingsBefore ?? []) {
      const now = this.#settings.get(name);
      if (now && !before?.equals(now)) this.tell(now);
    }
    this.#held = undefined;
  }

  flushToClient(): void {
    this.toClient?.release();
    this.toClient?.flush();
  }

  /** Sends nothing more, and fails whatever waits for an answer. The socket stays open. */
  stop(): void {
    this.#closed = true;
    for (const reject of this.#waiting) reject(new BackendClosed());
  }

  /** Ends the connection once the server has answered what was sent. It rolls back whatever is open. */
  hangUp(): void {
    if (!this.server.writable) return;
    const { status, batchOpen, copyingIn } = this.replies;
    if (this.#isProxied && status === "I" && !batchOpen && !copyingIn) {
      for (const frame of LAST_WORDS_TO_POOLER) this.send(frame, { route: () => undefined });
    }
    this.send(TERMINATE);
    this.flush();
    this.server.end();
  }

  /** Ends the connection without waiting for the server's work. */
  close(): void {
    if (this.replies.settled) {
      this.hangUp();
      setTimeout(() => this.server.destroy(), LINGER_MS).unref();
    } else this.server.destroy();
    this.stop();
  }

  #wait<Result>(begin: (resolve: (result: Result) => void) => void): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(new BackendClosed());
      this.#waiting.add(reject);
      begin((result) => {
        this.#waiting.delete(reject);
        resolve(result);
      });
      // In the extended protocol the server holds its replies back until it is asked for them.
      if (this.replies.batchOpen) this.send(FLUSH);
      this.#toServer.flushSoon();
    });
  }

  #receive(chunk: Buffer): void {
    if (this.#closed) return;
    try {
      this.#frames.push(chunk);
    } catch (error) {
      this.toClient?.flush();
      return this.events.onFault(error);
    }
    if (this.replies.copyingIn) this.toClient?.release();
    this.toClient?.flush();
    if (this.replies.copyingIn) this.events.onWritable();
    if (this.#onSettled && this.replies.settled) {
      this.#onSettled();
      this.#onSettled = undefined;
    }
  }

  #route(frame: Buffer): Buffer | undefined {
    const type = typeOf(frame);
    if (type === "S") this.#noteParameter(frame);
    if (this.#held && type === "S") return undefined;
    if (this.#held && type === "A") return void this.#held.notifications.push(frame);
    // What is withheld may be taken back, and a notification comes only once.
    if (type === "A" && this.toClient?.withholding) {
      this.toClient.overtake(frame);
      return undefined;
    }
    // The server's last words are the client's to hear, whoever was asking.
    if (type === "E" && frame.includes("\0VFATAL\0")) {
      this.saidFarewell = true;
      return frame;
    }
    const routed = this.replies.route(frame);
    this.#noteIdle(type);
    return routed;
  }

  #noteIdle(type: string): true {
    if (type === "Z" && this.replies.status === "I") this.events.onIdle();
    return true;
  }

  #noteParameter(frame: Buffer): void {
    const [name, value] = decodeParameterStatus(frame);
    if (this.#held?.settingsBefore.has(name) === false) this.#held.settingsBefore.set(name, this.#settings.get(name));
    this.#settings.set(name, Buffer.from(frame));
    if (name === "application_name") this.applicationName = value;
    if (name === "client_encoding") this.dialect = { ...this.dialect, clientEncoding: value };
    if (name === "server_encoding") this.dialect = { ...this.dialect, serverEncoding: value };
    if (name === "standard_conforming_strings")
      this.dialect = { ...this.dialect, standardConformingStrings: value === "on" };
  }
}

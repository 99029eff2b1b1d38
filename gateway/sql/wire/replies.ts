import { HEADER_BYTES } from "./encode.ts";
import { typeOf } from "./frames.ts";
import { reportField } from "./report.ts";

/** Idle, in a transaction block, or in a failed one. */
export type TransactionStatus = "I" | "T" | "E";

/** `skipped`: an earlier error made the server ignore the message. */
export type Outcome = "done" | "failed" | "skipped";

/** The gateway's interest in the replies to one message. Without one, they all go to the client. */
export interface Watcher {
  /** Rows go through `route` too, instead of straight to the client. */
  seesRows?: boolean;
  /** What the client gets in this reply's place. */
  route?(frame: Buffer, type: string): Buffer | undefined;
  finish?(outcome: Outcome): void;
}

/** For each message that is answered, the replies that can end its answer. */
const LAST_REPLIES: Record<string, string> = { P: "1", B: "2", C: "3", D: "Tn", E: "CIs", S: "Z", Q: "Z", F: "Z" };

const ROUTINE_REPLIES = "12TnCZ";
const IN_FAILED_TRANSACTION = "25P02";

interface Owed {
  type: string;
  endsWith: string;
  watcher: Watcher | undefined;
  failed: boolean;
  next: Owed | undefined;
}

/** Matches the server's replies to the messages that it still has to answer. It touches no socket. */
export class Replies {
  status: TransactionStatus = "I";
  /** After an error in the extended protocol, everything up to the next Sync is ignored. */
  skipping = false;
  /** Extended-protocol messages were sent, and their Sync was not. */
  batchOpen = false;
  /** The open batch has bound or executed something, which a Sync would end. */
  batchAtWork = false;
  /** The server wants COPY data, and nothing else. */
  copyingIn = false;
  /** How many ReadyForQuery messages are yet to come. */
  readiesOwed = 0;
  /** How many errors the server has sent. */
  errors = 0;
  #first: Owed | undefined;
  #last: Owed | undefined;

  get settled(): boolean {
    return this.#first === undefined;
  }

  get watchesRows(): boolean {
    return this.#first?.watcher?.seesRows === true;
  }

  /** For a message that goes behind others: recognises the error which only says that one of those has failed. */
  watchForEcho(): (reply: Buffer, type: string) => boolean {
    const before = this.errors;
    return (reply, type) => type === "E" && this.errors > before && reportField(reply, "C") === IN_FAILED_TRANSACTION;
  }

  /** Notes a message for the server. False means that it would be ignored, and need not be sent. */
  expect(type: string, watcher?: Watcher): boolean {
    if (this.skipping && type !== "S" && type !== "X") {
      watcher?.finish?.("skipped");
      return false;
    }
    const endsWith = LAST_REPLIES[type];
    if (type === "c" || type === "f") this.copyingIn = false;
    if (!endsWith) return true;
    this.skipping = false;
    this.batchOpen = endsWith !== "Z";
    this.batchAtWork = this.batchOpen && (this.batchAtWork || type === "B" || type === "E");
    if (endsWith === "Z") this.readiesOwed++;
    const owed: Owed = { type, endsWith, watcher, failed: false, next: undefined };
    if (this.#first && this.#last) this.#last.next = owed;
    else this.#first = owed;
    this.#last = owed;
    return true;
  }

  /** What the client gets for a reply. */
  route(frame: Buffer): Buffer | undefined {
    const type = typeOf(frame);
    const owed = this.#first;
    // A notification or a changed setting can land in the middle of our own query, yet it is the client's.
    if (!owed || type === "A" || type === "S") return frame;
    const routed = owed.watcher?.route ? owed.watcher.route(frame, type) : frame;

    this.#note(owed, type, frame[HEADER_BYTES]);
    return routed;
  }

  /** Like `route` for the routine replies that no one has asked to see. False, with nothing noted, for any other. */
  pass(type: string, firstByte: number | undefined): boolean {
    const owed = this.#first;
    if (!owed || owed.watcher?.route || !ROUTINE_REPLIES.includes(type)) return false;
    this.#note(owed, type, firstByte);
    return true;
  }

  #note(owed: Owed, type: string, firstByte: number | undefined): void {
    if (type === "G") this.copyingIn = true;
    else if (type === "E") this.#fail(owed);
    else if (owed.endsWith.includes(type)) {
      if (type === "Z") this.status = firstByte === 0x49 ? "I" : firstByte === 0x54 ? "T" : "E";
      this.#finish(owed, owed.failed ? "failed" : "done");
    }
  }

  #fail(owed: Owed): void {
    this.copyingIn = false;
    this.errors++;
    owed.failed = true;
    if (owed.endsWith === "Z") return;
    this.#finish(owed, "failed");
    for (let later = this.#first; later?.type !== "S"; later = this.#first) {
      if (!later) {
        this.skipping = this.batchOpen = true;
        return;
      }
      this.#finish(later, "skipped");
    }
  }

  #finish({ endsWith, watcher, next }: Owed, outcome: Outcome): void {
    if (endsWith === "Z") this.readiesOwed--;
    this.#first = next;
    watcher?.finish?.(outcome);
  }
}

import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { LIMITS } from "../../../base/limits.ts";
import type { Report } from "./report.ts";

/** A message above this gets memory of its own, which is counted. */
export const LARGE_BYTES = 256 * 1024;

let collectGarbage: (() => void) | undefined;

/**
 * The memory that large statements take. A message counts for as long as anything refers to it, be that a queue, a
 * socket or a prepared statement, so the garbage collector keeps the books.
 */
class StatementMemory {
  limit = LIMITS.statementMemoryBytes;
  #used = 0;
  readonly #messages = new Set<{ memory: WeakRef<ArrayBufferLike>; bytes: number }>();
  readonly #collected = new FinalizationRegistry<() => void>((forget) => forget());

  /** Undefined if there is no room. */
  allocate(bytes: number): Buffer | undefined {
    if (!this.#take(bytes)) return undefined;
    const buffer = Buffer.allocUnsafeSlow(bytes);
    const message = { memory: new WeakRef(buffer.buffer), bytes };
    this.#messages.add(message);
    this.#collected.register(buffer.buffer, () => this.#forget(message));
    return buffer;
  }

  /** Sets memory aside while the work lasts. Undefined, with the work not done, if there is no room. */
  async lend<Result>(bytes: number, work: () => Promise<Result>): Promise<Result | undefined> {
    if (!this.#take(bytes)) return undefined;
    return work().finally(() => (this.#used -= bytes));
  }

  #take(bytes: number): boolean {
    if (bytes > this.limit) return false;
    if (this.#used + bytes > this.limit) this.#recount();
    if (this.#used + bytes > this.limit) return false;
    this.#used += bytes;
    return true;
  }

  #recount(): void {
    if (!collectGarbage) setFlagsFromString("--expose-gc");
    (collectGarbage ??= runInNewContext("gc") as () => void)();
    for (const message of this.#messages) if (!message.memory.deref()) this.#forget(message);
  }

  #forget(message: { memory: WeakRef<ArrayBufferLike>; bytes: number }): void {
    if (this.#messages.delete(message)) this.#used -= message.bytes;
  }
}

/** One for the process, as memory is. */
export const statementMemory = new StatementMemory();

export const noRoomFor = (what: string): string =>
  `${what} does not fit in the ${statementMemory.limit} bytes that all statements in flight share (BELAY_MAX_STATEMENT_MEMORY)`;

/** For a message of which only the header was kept. */
export const noRoomReport = (header: Buffer): Report => ({
  severity: "ERROR",
  code: "53200",
  message: `belay: ${noRoomFor(`a message of ${header.readInt32BE(1)} bytes`)}`,
  hint: "Send it again when other large statements have finished, in smaller statements, or by COPY.",
});

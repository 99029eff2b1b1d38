import type { CachedVerdict } from "../classify/cached-verdict.ts";
import type { BackendConnection } from "./backend-connection.ts";
import { type Portal, sentBy } from "./prepared.ts";
import type { TransactionGate } from "../commit/transaction-gate.ts";
import type { Watcher } from "../wire/replies.ts";

/** A write's Bind is kept until the transaction's digest is wanted. */
const LONGEST_BIND = 16 * 1024;

/** The BEGINs and writes of an extended-protocol batch that went out on a cached verdict, without being waited for. */
export class Unanswered {
  #count = 0;
  #begins = 0;

  constructor(
    private readonly connection: BackendConnection,
    private readonly gate: TransactionGate,
  ) {}

  /** Until they are answered, the transaction is not all that the gateway knows of it. */
  get any(): boolean {
    return this.#count > 0;
  }

  /** Until that is answered, it is not known whether a Sync commits. */
  get anyBegin(): boolean {
    return this.#begins > 0;
  }

  /** The watcher for the Execute, if it can go out at once. */
  pass(cached: CachedVerdict, portal: Portal): Watcher | undefined {
    const watcher = this.#watcherFor(cached, portal);
    if (!watcher) return undefined;
    this.#count++;
    return {
      finish: (outcome) => {
        this.#count--;
        watcher.finish?.(outcome);
      },
    };
  }

  #watcherFor(cached: CachedVerdict, portal: Portal): Watcher | undefined {
    const { replies } = this.connection;
    if (replies.readiesOwed > 0 || replies.status === "E") return undefined;
    if (cached.is === "begin") {
      this.#begins++;
      return {
        finish: (outcome) => {
          this.#begins--;
          if (outcome === "done") replies.status = "T";
        },
      };
    }

    const mayWait = replies.status === "I" && this.gate.wait.enabled;
    if (cached.is !== "write" || mayWait || portal.bind.length > LONGEST_BIND) return undefined;
    const watcher = this.gate.passCached(cached.classification, sentBy(portal));
    portal.started = watcher !== undefined;
    return watcher;
  }
}

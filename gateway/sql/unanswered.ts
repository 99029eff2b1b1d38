import type { Familiar } from "./familiar.ts";
import type { Link } from "./link.ts";
import { type Portal, sentBy } from "./prepared.ts";
import type { Supervisor } from "./supervisor.ts";
import type { Watcher } from "./wire/replies.ts";

/** A write's Bind is kept until the transaction's digest is wanted. */
const LONGEST_BIND = 16 * 1024;

/** The familiar BEGINs and writes of an extended-protocol batch that went out without being waited for. */
export class Unanswered {
  #count = 0;

  constructor(
    private readonly link: Link,
    private readonly supervisor: Supervisor,
  ) {}

  /** Until they are answered, the transaction is not all that the gateway knows of it. */
  get any(): boolean {
    return this.#count > 0;
  }

  /** The watcher for the Execute, if it can go out at once. */
  pass(familiar: Familiar, portal: Portal): Watcher | undefined {
    const watcher = this.#watcherFor(familiar, portal);
    if (!watcher) return undefined;
    this.#count++;
    return {
      finish: (outcome) => {
        this.#count--;
        watcher.finish?.(outcome);
      },
    };
  }

  #watcherFor(familiar: Familiar, portal: Portal): Watcher | undefined {
    const { replies } = this.link;
    if (replies.readiesOwed > 0 || replies.status === "E") return undefined;
    if (familiar.is === "begin") {
      return {
        finish(outcome) {
          if (outcome === "done") replies.status = "T";
        },
      };
    }

    const mayWait = replies.status === "I" && this.supervisor.wait.enabled;
    if (familiar.is !== "write" || mayWait || portal.bind.length > LONGEST_BIND) return undefined;
    const watcher = this.supervisor.passFamiliar(familiar.classification, sentBy(portal));
    portal.started = watcher !== undefined;
    return watcher;
  }
}

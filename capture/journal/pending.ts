import type { Ending, Intent, NewChange } from "../../ledger/actions/journal-intents.ts";
import { keepRenewing } from "../../ledger/storage/leases.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Action, ActionRecord } from "../../ledger/actions/records.ts";
import { SHARED_RESOURCES } from "../registry.ts";

/** An action whose intent is on disk. If this process dies before it says how that ended, the journal finds out. */
export class PendingAction {
  readonly #stopRenewing: () => void;

  private constructor(
    private readonly ledger: Ledger,
    readonly action: Action,
    detached = false,
  ) {
    this.#stopRenewing = detached ? () => {} : keepRenewing(() => ledger.journal.renew(action.id));
  }

  static async begin(ledger: Ledger, action: Action, intent: Intent): Promise<PendingAction> {
    const isShared = SHARED_RESOURCES.includes(intent.kind);
    await ledger.journal.begin(action, { ...intent, isShared }, intent.detached ? 0 : undefined);
    return new PendingAction(ledger, { ...action, resource: intent.kind }, intent.detached);
  }

  /** For what identifies its effect, and is known only once it is under way. */
  amend(intent: unknown): Promise<void> {
    return this.ledger.journal.amendIntent(this.action.id, intent);
  }

  /** No answer came. Its retry is held back from now on, while the sender goes on to look. */
  holdBackRetry(): Promise<void> {
    return this.ledger.journal.handOver(this.action.id);
  }

  /** `changes` are those that happened, each with its `after`. `measured` corrects what was foreseen. */
  applied(changes: readonly NewChange[], measured: Partial<ActionRecord> = {}): Promise<void> {
    return this.#settle({ outcome: "applied", changes }, measured);
  }

  notApplied(): Promise<void> {
    return this.#settle({ outcome: "not-applied" });
  }

  unknown(): Promise<void> {
    return this.#settle({ outcome: "unknown" });
  }

  #settle(ending: Ending, measured: Partial<ActionRecord> = {}): Promise<void> {
    this.#stopRenewing();
    return this.ledger.journal.settle({ ...this.action, ...measured }, ending);
  }
}

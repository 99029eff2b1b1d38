import type { PendingAction } from "../../capture/journal/pending.ts";
import type { ActionRecord } from "../../ledger/actions/records.ts";
import type { HoldTerms } from "./hold.ts";
import type { Submission } from "./proposal.ts";
import type { NamedIntent, Recorder } from "./recorder.ts";
import { type Refusal, refuse } from "./refusals.ts";
import { type Objection, retryOf } from "./unknown-outcomes.ts";
import { blockedFor } from "./write-blockers.ts";

/** How an action came out of `admit`. */
export type Admission = Allowed | Held | Blocked;

abstract class Judged {
  constructor(
    protected readonly recorder: Recorder,
    protected readonly submission: Submission,
    readonly action: ActionRecord,
  ) {}

  /** For a ground that the entry has found since. */
  block(ground: string): Blocked {
    return new Blocked(this.recorder, this.submission, blockedFor(ground, this.action));
  }

  /** For a request whose digest is known only once its body has been read. */
  async blockIfRetry(digest: string): Promise<Blocked | undefined> {
    const { recorder, submission, action } = this;
    const objection = (await retryOf(recorder.parts.ledger, recorder.run, () => digest))?.objection;
    return objection && new Blocked(recorder, submission, action, objection);
  }
}

/** It goes ahead. An approval that it needed has been spent. */
export class Allowed extends Judged {
  readonly is = "allowed";

  /** `retried` is its digest, if it repeats an action whose answer was lost. */
  constructor(
    recorder: Recorder,
    submission: Submission,
    action: ActionRecord,
    private readonly retried?: string,
  ) {
    super(recorder, submission, action);
  }

  /** Before the action is sent. With an intent it is pending, until the entry says how it ended. */
  record(): Promise<void>;
  record(intent: NamedIntent): Promise<PendingAction>;
  record(intent?: NamedIntent): Promise<PendingAction | void> {
    const { recorder, action, submission } = this;
    return intent ? recorder.begin(action, intent) : recorder.recordAhead(action, submission.id);
  }

  /** A read is only counted, unless a person approved it. */
  async recordRead(): Promise<void> {
    if (this.action.approval) await this.record();
    else this.recorder.count(this.action);
  }

  /** In place of `record`, once a transaction has committed that carried its own record. */
  noteCommitted(): void {
    this.recorder.count(this.action);
    if (this.retried) void this.recorder.noteRetrySucceeded(this.retried);
  }
}

/** It needs an approval that nobody has signed. */
export class Held extends Judged {
  readonly is = "held";

  constructor(
    recorder: Recorder,
    submission: Submission,
    action: ActionRecord,
    private readonly terms?: HoldTerms,
  ) {
    super(recorder, submission, action);
  }

  /** Asks for the approval, unless a person has just denied it or the run waits for too many. */
  record(): Promise<Refusal> {
    return refuse(this.recorder, this.action, this.submission, { terms: this.terms });
  }

  /** In place of `record`, where the agent's host asks a person itself. */
  async recordAsPrompted(id: string): Promise<void> {
    const { recorder, action } = this;
    await recorder.parts.ledger.recordAction(recorder.action(action, "held", id));
    recorder.count(action);
  }
}

/** No approval lifts it. */
export class Blocked extends Judged {
  readonly is = "blocked";

  constructor(
    recorder: Recorder,
    submission: Submission,
    action: ActionRecord,
    /** Set if it is blocked as a retry. */
    readonly retry?: Objection,
  ) {
    super(recorder, submission, retry ? blockedFor(retry.ground, action) : action);
  }

  record(): Promise<Refusal> {
    return refuse(this.recorder, this.action, this.submission, { retry: this.retry });
  }
}

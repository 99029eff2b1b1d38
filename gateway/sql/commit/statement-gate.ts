import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { ClassificationCache } from "../classify/cache.ts";
import type { Statement } from "../classify/parse.ts";
import type { Scratch } from "../classify/scratch.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { settleOrHalt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { PendingCancel } from "../session/pending-cancel.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import { type Ahead, ApprovedAhead } from "./approved-ahead.ts";
import { type Holds, outlastsRollback } from "./holds.ts";
import type { RefusedEmptying } from "./refused-emptying.ts";
import type { Transaction } from "./transaction.ts";
import { MOST_STATEMENTS_SHOWN, type Sent } from "./transcript.ts";
import type { VerdictReports } from "./verdict-reports.ts";

/** The statements that follow one in the same query. */
export type Rest = () => Iterable<[Statement, Sent]>;

interface Parts {
  /** Its transaction is another object once the server has reported the end of the last. */
  open: { readonly transaction: Transaction };
  connection: BackendConnection;
  internal: InternalQueries;
  gatekeeper: Gatekeeper;
  scratch: Scratch;
  classifications: ClassificationCache;
  pendingCancel: PendingCancel;
  refusedEmptying: RefusedEmptying;
  holds: Holds;
  reports: VerdictReports;
}

/** The first of SQL's two admissions: on a statement's text, before it runs. */
export class StatementGate {
  constructor(private readonly parts: Parts) {}

  /** Halts if the statement is refused. */
  async admit(statement: Statement, classification: StatementPlan, sent: Sent, rest?: Rest): Promise<Admitted> {
    const { open, connection, internal, gatekeeper, holds, reports } = this.parts;
    const { kind, effects, hazards, code } = classification;
    // Set if it is held now, and not only at its commit.
    let held: { own: ActionRecord; ahead: Ahead[] } | undefined;
    const admission = await gatekeeper.admit({
      statements: [statement.text],
      effects,
      hazards,
      changesData: kind === "write" || statement.control?.kind === "commit-prepared",
      writes: classification.writesScratch,
      notDone: "the statement did not run",
      amend: (judged) => this.#amend(statement, classification, sent, judged),
      // A retry that ran might fail on the first attempt's rows, or find none left.
      digest: kind === "write" ? () => open.transaction.transcript.followedBy(sent, code).digest : undefined,
      whenHeld: async (own) => {
        if (this.#isCancelled(statement)) await this.parts.pendingCancel.deliver();
        await settleOrHalt(connection);
        if (await this.#canRehearse(classification)) return undefined;
        held = { own, ahead: await this.#writesIn(rest?.() ?? []) };
        return holds.beforeRunning(open.transaction, { sent, code, record: own }, held.ahead);
      },
    });
    if (this.#isCancelled(statement)) await this.parts.pendingCancel.deliver();

    const { action } = admission;
    const admitted = { statement, classification, decision: held?.own ?? action, sent };
    if (admission.is === "allowed" && action.approval) {
      // A grant is counted at each use.
      if (held && action.approval === open.transaction.holdProgress.spent?.id)
        open.transaction.approvedAhead = new ApprovedAhead(action.approval, held.ahead);
      return { released: action, ...admitted };
    }
    if (action.verdict === "allow" || (admission.is === "held" && !held)) return admitted;

    await settleOrHalt(connection);
    if (admission.is === "allowed") {
      reports.warn(open.transaction, action);
      return admitted;
    }
    await internal.provokeError();
    return reports.refuse(admission);
  }

  #isCancelled({ control }: Statement): boolean {
    return this.parts.pendingCancel.isDue && !control;
  }

  /** What came before a statement can block it, or can have had it approved. */
  async #amend(statement: Statement, plan: StatementPlan, sent: Sent, judged: ActionRecord): Promise<ActionRecord> {
    const { open, refusedEmptying } = this.parts;
    const record = await refusedEmptying.judge(statement, plan, judged);
    const mayBeCovered = plan.kind === "write" && record.verdict !== "block";
    const approval = mayBeCovered && open.transaction.approvedAhead?.take(sent, plan, record);
    return approval ? { ...record, approval } : record;
  }

  /** Whether a held statement may run, to be held at its commit instead. */
  async #canRehearse({ kind, standalone, hazards, effects }: StatementPlan): Promise<boolean> {
    const { gatekeeper, scratch } = this.parts;
    if (!scratch.isInProtected || kind !== "write" || standalone || hazards.some(outlastsRollback)) return false;
    // No rollback takes back what the client has been shown.
    const reads = effects.filter(({ op }) => op === "select");
    return (await gatekeeper.preview({ changesData: false, hazards: [], effects: reads })).verdict !== "hold";
  }

  /** Up to the end of the transaction, and no further than an approver is shown. */
  async #writesIn(statements: ReturnType<Rest>): Promise<Ahead[]> {
    const { open, gatekeeper, classifications } = this.parts;
    const writes: Ahead[] = [];
    for (const [statement, sent] of statements) {
      if (statement.control || open.transaction.transcript.length + writes.length + 1 >= MOST_STATEMENTS_SHOWN) break;
      const classification = await classifications.classify(statement);
      const { kind, hazards, effects, code } = classification;
      if (kind !== "write") continue;
      const decision = await gatekeeper.preview({ changesData: true, hazards, effects });
      if (decision.verdict === "block") break;
      writes.push({ sent, code, record: recordOf({ statement, classification, decision, sent }) });
    }
    // What they mean may change before their turn.
    classifications.forget();
    return writes;
  }
}

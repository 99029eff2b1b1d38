import { type BeforeState, SAMPLE_ROWS_PER_TABLE, sampleOf } from "../../../capture/postgres/images/before-state.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import { type Decision, withHolds } from "../../../policy/verdict.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { ApprovalBinding } from "../../path/hold.ts";
import { type Ahead, ApprovedAhead } from "./approved-ahead.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import type { Proven } from "./prover.ts";
import type { Signed, Transaction } from "./transaction.ts";
import type { Transcript } from "./transcript.ts";

/** An action with its verdict. A hold is lifted if `record.approval` names what lifted it. */
export interface Ruling {
  record: ActionRecord;
  binding?: ApprovalBinding;
}

const NOTHING_WRITTEN: BeforeState = { changes: [], digest: "", images: [], values: [] };

export const outlastsRollback = ({ kind }: Hazard): boolean =>
  kind === "outside" || kind === "unknown" || kind === "unproven";

/** Decides when one connection's held statements are stopped, and what a person then signs for. */
export class Holds {
  constructor(
    private readonly internal: InternalQueries,
    private readonly gatekeeper: Gatekeeper,
    /** Set on a connection to any database but the protected one. */
    private readonly database: string | undefined,
  ) {}

  /** Whether a held statement may run, to be held at its commit instead. */
  async canRehearse({ kind, standalone, hazards, effects }: StatementPlan): Promise<boolean> {
    if (kind !== "write" || standalone || hazards.some(outlastsRollback)) return false;
    // No rollback takes back what the client has been shown.
    const reads = effects.filter(({ op }) => op === "select");
    return (await this.gatekeeper.judge({ changesData: false, hazards: [] }, reads)).verdict !== "hold";
  }

  /**
   * For a statement that cannot be rehearsed. Its approval also covers what its transaction has written so far, and the
   * writes that follow it in the same query.
   */
  async beforeRunning(transaction: Transaction, own: Ahead, ahead: readonly Ahead[]): Promise<Ruling> {
    const state = transaction.written ? await this.#stateOf(transaction) : NOTHING_WRITTEN;
    const records = [own, ...ahead].map(({ record }) => record);
    const record = {
      ...own.record,
      ...withHolds(own.record, [...transaction.holds, ...records.slice(1).filter(({ verdict }) => verdict === "hold")]),
      statements: [...transaction.statements, ...records.flatMap(({ statements }) => statements)],
      effects: [...transaction.effects(state.changes, []), ...records.flatMap(({ effects }) => effects)],
      hazards: [...new Map(records.flatMap(({ hazards }) => hazards).map((one) => [one.reason, one])).values()],
    };
    let { transcript } = transaction;
    for (const { sent, code } of [own, ...ahead]) transcript = transcript.followedBy(sent, code);
    const ruling = await this.#release(transaction, record, bindingOf(transaction, transcript, state, this.database));
    const { approval } = ruling.record;
    // A grant is counted at each use.
    if (approval && approval === transaction.passage.spent?.id)
      transaction.approvedAhead = new ApprovedAhead(approval, ahead);
    return ruling;
  }

  /** The verdict on a transaction's measured effect, and on the statements that were let run to measure it. */
  async atCommit(transaction: Transaction, proven: Proven): Promise<Ruling> {
    const { hazards, effects, proof } = proven;
    const { statements, holds, signed } = transaction;
    const decision = withHolds(await this.gatekeeper.judge({ changesData: true, hazards, proof }, effects), holds);
    const record = { statements, effects, hazards, proof, approval: null, ...decision };
    if (decision.verdict === "block" || (decision.verdict !== "hold" && !signed)) return { record };
    if (decision.verdict !== "hold" || (signed && (await this.#covers(signed, transaction, decision, proven))))
      return { record: { ...record, approval: signed?.approval ?? null } };
    return this.#release(transaction, record, await this.binding(transaction));
  }

  /** What an approval of the transaction, as it stands, binds. */
  async binding(transaction: Transaction): Promise<ApprovalBinding> {
    return bindingOf(transaction, transaction.transcript, await this.#stateOf(transaction));
  }

  /** Whether an approval that was spent before a statement ran leaves nothing to hold its commit for. */
  async #covers(signed: Signed, transaction: Transaction, { rules }: Decision, proven: Proven): Promise<boolean> {
    const changedSince = signed.rewound || transaction.transcript.length > signed.writes;
    const isSigned = (id: string): boolean => !changedSince && signed.rules.includes(id);
    if (transaction.holds.length > 0 || rules.some(({ id, verdict }) => verdict === "hold" && !isSigned(id)))
      return false;
    // The person signed for all of it, knowing that it could not be proved.
    if (!changedSince && signed.hazards.length > 0) return true;

    const hazards = proven.hazards.filter(({ reason }) => !signed.hazards.includes(reason));
    const proof = { ...proven.proof, obligations: { ...proven.proof.obligations, compensation: true } };
    return (await this.gatekeeper.judge({ changesData: true, hazards, proof }, [])).verdict !== "hold";
  }

  async #release({ passage }: Transaction, own: ActionRecord, given: ApprovalBinding): Promise<Ruling> {
    const record = { ...own, grounds: [...new Set([...passage.grounds, ...own.grounds])] };
    const binding = { ...given, passage };
    const approval = (await this.gatekeeper.release(record, binding)) ?? null;
    return { record: { ...record, approval }, binding };
  }

  #stateOf({ savedValues }: Transaction): Promise<BeforeState> {
    return this.internal.call("before-state", { saved: savedValues, sampleRows: SAMPLE_ROWS_PER_TABLE });
  }
}

function bindingOf(
  { definitions }: Transaction,
  transcript: Transcript,
  state: BeforeState,
  database?: string,
): ApprovalBinding {
  return {
    request: digestOf(JSON.stringify([database, transcript.digest])),
    state: digestOf(JSON.stringify([state.digest, definitions])),
    preview: { database, statements: transcript.shown, rows: sampleOf(state) },
  };
}

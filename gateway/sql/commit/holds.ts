import { type BeforeState, SAMPLE_ROWS_PER_TABLE, sampleOf } from "../../../capture/postgres/images/before-state.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import type { Proof } from "../../../oracle/proof.ts";
import { withHolds } from "../../../policy/verdict.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { ApprovalBinding, HoldTerms } from "../../path/hold.ts";
import type { Scratch } from "../classify/scratch.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { Ahead } from "./approved-ahead.ts";
import type { Signed, Transaction } from "./transaction.ts";
import type { Transcript } from "./transcript.ts";

const NOTHING_WRITTEN: BeforeState = { changes: [], digest: "", images: [], values: [] };

export const outlastsRollback = ({ kind }: Hazard): boolean =>
  kind === "outside" || kind === "unknown" || kind === "unproven";

/** What a person signs for when a statement or a commit is held, and how far that signature reaches. */
export class Holds {
  constructor(
    private readonly internal: InternalQueries,
    private readonly gatekeeper: Gatekeeper,
    private readonly scratch: Scratch,
  ) {}

  /**
   * For a statement that cannot be rehearsed. Its approval also covers what its transaction has written so far, and the
   * writes that follow it in the same query.
   */
  async beforeRunning(transaction: Transaction, own: Ahead, ahead: readonly Ahead[]): Promise<HoldTerms> {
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
    const database = this.scratch.isInProtected ? this.gatekeeper.parts.furtherDatabase : this.scratch.connectedTo;
    return { ...termsOf(transaction, bindingOf(transaction, transcript, state, database)), record };
  }

  async atCommit(transaction: Transaction): Promise<HoldTerms> {
    return termsOf(transaction, await this.binding(transaction));
  }

  /** A commit's record, with the holds that were put off until then and the approval that was spent on the way. */
  async withEarlier(transaction: Transaction, judged: ActionRecord, proof: Proof): Promise<ActionRecord> {
    const { holds, signed } = transaction;
    const record = { ...judged, ...withHolds(judged, holds) };
    if (!signed || record.verdict === "block") return record;
    const isCovered = record.verdict !== "hold" || (await this.#covers(signed, transaction, record, proof));
    return isCovered ? { ...record, approval: signed.approval } : record;
  }

  /** What an approval of the transaction, as it stands, binds. */
  async binding(transaction: Transaction): Promise<ApprovalBinding> {
    return bindingOf(
      transaction,
      transaction.transcript,
      await this.#stateOf(transaction),
      this.gatekeeper.parts.furtherDatabase,
    );
  }

  /** Whether an approval that was spent before a statement ran leaves nothing to hold its commit for. */
  async #covers(
    signed: Signed,
    transaction: Transaction,
    { rules, hazards }: ActionRecord,
    proof: Proof,
  ): Promise<boolean> {
    const changedSince = signed.rewound || transaction.transcript.length > signed.writes;
    const isSigned = (id: string): boolean => !changedSince && signed.rules.includes(id);
    if (transaction.holds.length > 0 || rules.some(({ id, verdict }) => verdict === "hold" && !isSigned(id)))
      return false;
    // The person signed for all of it, knowing that it could not be proved.
    if (!changedSince && signed.hazards.length > 0) return true;

    const { verdict } = await this.gatekeeper.preview({
      changesData: true,
      effects: [],
      hazards: hazards.filter(({ reason }) => !signed.hazards.includes(reason)),
      proof: { ...proof, obligations: { ...proof.obligations, compensation: true } },
    });
    return verdict !== "hold";
  }

  #stateOf({ savedValues }: Transaction): Promise<BeforeState> {
    return this.internal.call("before-state", { saved: savedValues, sampleRows: SAMPLE_ROWS_PER_TABLE });
  }
}

const termsOf = ({ holdProgress }: Transaction, binding: ApprovalBinding): HoldTerms => ({
  ...binding,
  progress: holdProgress,
  takesSqlGrant: true,
});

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

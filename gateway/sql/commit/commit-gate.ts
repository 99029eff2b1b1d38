import { redactRecord } from "../../../ledger/actions/redact.ts";
import type { Admission, Allowed } from "../../path/admission.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import { Halt, Skipped } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { PendingCancel } from "../session/pending-cancel.ts";
import type { Outcome } from "../wire/replies.ts";
import type { Holds } from "./holds.ts";
import type { LostCommits } from "./lost-commits.ts";
import type { Proven, Prover } from "./prover.ts";
import type { RefusedEmptying } from "./refused-emptying.ts";
import type { Stage } from "./stage.ts";
import type { Transaction } from "./transaction.ts";
import type { VerdictReports } from "./verdict-reports.ts";

interface Parts {
  open: { readonly transaction: Transaction; endTransaction(): void };
  connection: BackendConnection;
  internal: InternalQueries;
  gatekeeper: Gatekeeper;
  prover: Prover;
  stage: Stage;
  lost: LostCommits;
  pendingCancel: PendingCancel;
  refusedEmptying: RefusedEmptying;
  holds: Holds;
  reports: VerdictReports;
}

interface Proved {
  transaction: Transaction;
  /** Missing if nothing lasting was changed. */
  allowed?: Allowed;
  recordFailed?: () => boolean;
}

/** The second of SQL's two admissions: on a transaction's measured effect, before it commits. */
export class CommitGate {
  /** The transaction that was proved ahead of its Sync. */
  #proved: Proved | undefined;

  constructor(private readonly parts: Parts) {}

  /**
   * Proves and records the open transaction, then has `send` commit it. Halts, rolled back, if it is refused.
   * `together` sends the record in the commit's packet. Should the record fail, Postgres skips the commit or takes it for
   * a rollback, so `send` must then give the client no completion.
   */
  async commit(send: () => Promise<Outcome>, together = false): Promise<Outcome> {
    const { open, connection, lost, refusedEmptying } = this.parts;
    const proved = this.#proved?.transaction === open.transaction ? this.#proved : await this.#prove(together);
    this.#proved = undefined;
    const allowed = proved?.allowed;
    const outcome = await lost.watch(open.transaction, allowed?.action, send);
    if (proved?.recordFailed?.()) {
      const { batchOpen } = connection.replies;
      await this.#rollBack();
      if (batchOpen) throw new Halt();
      return "failed";
    }
    if (allowed && outcome === "done") {
      allowed.noteCommitted();
      refusedEmptying.noteEmptied(allowed.action.effects);
    }
    return outcome;
  }

  /** The first half of `commit`, for when nothing can come between the two. */
  async proveAhead(): Promise<void> {
    this.#proved = undefined;
    this.#proved = await this.#prove(false);
  }

  async #prove(sendsAhead: boolean): Promise<Proved | undefined> {
    const { open, connection, internal, gatekeeper, prover, stage, lost, pendingCancel, reports } = this.parts;
    const { transaction } = open;
    if (!transaction.written || connection.replies.status === "E") return undefined;
    let admission: Admission;
    try {
      const proven = await prover.prove(transaction);
      if (pendingCancel.isDue) await pendingCancel.deliver();
      if (!proven) return { transaction };
      if (stage.canArm(proven.unarmed)) {
        await this.#rollBack();
        await stage.armForRetry(proven.unarmed);
      }
      admission = await this.#admit(transaction, proven);
      if (admission.is === "allowed") {
        await lost.haltIfIdIsTaken(transaction);
        const { action } = admission;
        if (action.verdict === "warn") reports.warn(open.transaction, action);
        const request = { run: gatekeeper.run, changes: proven.changes, record: redactRecord("sql", action) };
        if (sendsAhead) return { transaction, allowed: admission, recordFailed: internal.callAhead("record", request) };
        await internal.call("record", request);
        return { transaction, allowed: admission };
      }
    } catch (error) {
      // After an earlier error in the client's batch the commit is skipped too, and a savepoint may yet mend the block.
      if (!(error instanceof Skipped)) await this.#rollBack();
      throw error;
    }
    await this.#rollBack();
    return reports.refuse(admission);
  }

  #admit(transaction: Transaction, { effects, hazards, proof }: Proven): Promise<Admission> {
    const { gatekeeper, holds } = this.parts;
    const hadHolds = transaction.holds.length > 0 || transaction.signed;
    return gatekeeper.admit({
      statements: transaction.statements,
      effects,
      hazards,
      proof,
      changesData: true,
      notDone: "the transaction was rolled back",
      amend: hadHolds ? (judged) => holds.withEarlier(transaction, judged, proof) : undefined,
      // The data of a COPY, and a rollback to a savepoint, are known only now.
      digest: () => transaction.transcript.digest,
      whenHeld: () => holds.atCommit(transaction),
    });
  }

  /** A commit that fails ends the transaction, where a statement that fails leaves it open. */
  async #rollBack(): Promise<void> {
    await this.parts.internal.abandonTransaction();
    this.parts.open.endTransaction();
  }
}

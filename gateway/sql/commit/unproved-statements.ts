import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import { redactRecord } from "../../../ledger/actions/redact.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { settleOrHalt } from "../session/halt.ts";
import type { BackendConnection } from "../session/backend-connection.ts";
import type { StatementPlan } from "../classify/statement-plan.ts";
import { leavesTransaction } from "./transaction.ts";

interface Parts {
  connection: BackendConnection;
  gatekeeper: Gatekeeper;
  database: ProtectedDatabase;
  backendPid: number;
}

/** Prepares for statements that the gateway's proof will not cover. */
export class UnprovedStatements {
  /**
   * In guarantee mode the seal refuses what commits without a proof, which is just what an approved procedure has to
   * do. Another may have the seal prove its commits. Either change comes from another connection, since a call on the
   * agent's would put the procedure in a pipeline.
   */
  sealWaived = false;

  constructor(private readonly parts: Parts) {}

  async declare(
    record: ActionRecord,
    { kind, hazards, concurrentIndex, provedBySeal, routines }: StatementPlan,
    alone: boolean,
  ): Promise<void> {
    const { gatekeeper, connection, database, backendPid } = this.parts;
    const approved = record.approval !== null;
    const unproved = hazards.some((hazard) => alone || hazard.kind === "unproven");
    if (approved && unproved && gatekeeper.settings.gate.mode === "guarantee") {
      this.sealWaived = true;
      await database.setSeal(backendPid, "records");
    } else if (provedBySeal && alone) {
      this.sealWaived = true;
      const proves = {
        record: redactRecord("sql", record),
        drill: "always",
        maxBytes: gatekeeper.settings.maxImageBytes,
        vetted: routines,
        tables: gatekeeper.policy.tables,
        // Postgres keeps counting from one of the statement's transactions to the next.
        staleCounters: true,
      };
      await database.setSeal(backendPid, { proves });
    }
    // A rollback would leave no record of these, and what runs alone has none but the seal's.
    const lasting = hazards.some((hazard) => (alone ? hazard.kind !== "unproven" : leavesTransaction(hazard)));
    const approvalUnrecorded = approved && !concurrentIndex && (alone || kind !== "write");
    if (!lasting && !approvalUnrecorded) return;
    await settleOrHalt(connection);
    await gatekeeper.recordAhead(record);
  }

  /** Before each statement, so that a waiver ends with its transaction. */
  async restoreSeal(): Promise<void> {
    const { connection, database, backendPid } = this.parts;
    if (!this.sealWaived || connection.replies.status !== "I") return;
    await database.setSeal(backendPid, "refuses");
    this.sealWaived = false;
  }
}

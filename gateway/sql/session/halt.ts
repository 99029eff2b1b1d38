import { Failure } from "../../../base/errors.ts";
import type { Refusal } from "../../path/refusals.ts";
import { type Report, reportField } from "../wire/report.ts";
import type { BackendConnection } from "./backend-connection.ts";

/** Ends the client's statement as an error from the server would. */
export class Halt extends Failure {
  /** `report` is the ErrorResponse that the client is owed. It is absent when the client has had one already. */
  constructor(readonly report?: Buffer) {
    super(report && reportField(report, "M"));
  }
}

/** The gate held or blocked the statement or its commit. */
export class RefusalHalt extends Halt {
  constructor(
    readonly refusal: Refusal,
    encode: (report: Report) => Buffer,
  ) {
    const { message, detail, hint } = refusal;
    super(encode({ severity: "ERROR", code: "42501", message, detail, hint }));
  }
}

/** The server ignored the gateway's own messages, because one of the client's had failed before them. */
export class Skipped extends Halt {}

/** Waits for the server's answers, and halts if an earlier message of the client's batch has failed. */
export async function settleOrHalt(connection: BackendConnection): Promise<void> {
  await connection.settle();
  if (connection.replies.skipping) throw new Halt();
}

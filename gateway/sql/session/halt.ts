import { Failure } from "../../../base/errors.ts";
import type { Hold } from "../../path/hold.ts";
import { reportField } from "../wire/report.ts";

/** Ends the client's statement as an error from the server would. */
export class Halt extends Failure {
  /** `report` is the ErrorResponse that the client is owed. It is absent when the client has had one already. */
  constructor(readonly report?: Buffer) {
    super(report && reportField(report, "M"));
  }
}

/** A halt that a person can lift. */
export class Held extends Halt {
  constructor(
    report: Buffer,
    readonly hold: Hold,
    readonly detail: string,
  ) {
    super(report);
  }
}

/** The server ignored the gateway's own messages, because one of the client's had failed before them. */
export class Skipped extends Halt {}

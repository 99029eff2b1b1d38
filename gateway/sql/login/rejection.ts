import { cstring } from "../wire/encode.ts";
import { encodeReport } from "../wire/report.ts";

/** Ends a client's login with a FATAL error. A `cause` is for the log, and is not sent. */
export class Rejection extends Error {
  readonly code: string;

  constructor(code: string, reason: string, options?: ErrorOptions) {
    super(reason, options);
    this.code = code;
  }

  encode(): Buffer {
    return encodeReport({ severity: "FATAL", code: this.code, message: `belay: ${this.message}` });
  }
}

/** Before protocol 3 an error was bare text, and such a client can read nothing else. */
export class OldProtocolRejection extends Rejection {
  override encode(): Buffer {
    return cstring(`EFATAL:  belay: ${this.message}\n`);
  }
}

export const violation = (reason: string): Rejection => new Rejection("08P01", reason);

export const wrongPassword = (user: string): Rejection =>
  new Rejection("28P01", `password authentication failed for user "${user}"`);

import { inOneLine, type Refusal } from "../../path/refusals.ts";
import { S3Error } from "../exchange.ts";

export const NOT_SENT = "the request was not sent";

/** A refusal, as S3 words one. */
export class Denied extends S3Error {
  constructor(readonly refusal: Refusal) {
    super(403, "AccessDenied", inOneLine(refusal));
  }
}

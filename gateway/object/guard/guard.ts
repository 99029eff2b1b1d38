import { faultOf } from "../../../capture/s3/faults.ts";
import { Gatekeeper } from "../../path/gatekeeper.ts";
import { SignatureWait } from "../../path/signature-wait.ts";
import { type Guard, S3Error, type StoreReply } from "../exchange.ts";
import { isUpload } from "../request.ts";
import { classify } from "./classify.ts";
import { Denied } from "./denied.ts";
import { Locks } from "./locks.ts";
import { type GuardParts, LONGEST_BODY, GatedRequest } from "./gated-request.ts";
import { isRead, routeOf } from "./routes.ts";
import { Uploads } from "./uploads.ts";

/** A held request waits with no lock and no image, and then starts again. */
async function runUntilDecided(gated: GatedRequest, wait: SignatureWait, signal: AbortSignal): Promise<StoreReply> {
  for (;;) {
    try {
      return await gated.run();
    } catch (error) {
      if (!(error instanceof Denied)) throw error;
      const refusal = await wait.after(error.refusal, signal);
      if (refusal) throw new Denied(refusal);
    }
  }
}

export function createGuard(given: GuardParts): Guard {
  const parts = { ...given, locks: new Locks(given.ledger), uploads: new Uploads(given.store.access) };
  return async (exchange) => {
    const { request, signal } = exchange;
    const route = routeOf(request);
    const body = isRead(request) || isUpload(request) ? undefined : await exchange.body(LONGEST_BODY);
    const operation = classify(request, route, body, parts.store.access.vault.bucket);
    const gatekeeper = new Gatekeeper(parts, "s3", request.run);
    const gated = new GatedRequest(parts, gatekeeper, exchange, operation);
    return runUntilDecided(gated, new SignatureWait(parts), signal).catch((error: unknown) => {
      if (error instanceof S3Error) throw error;
      parts.log.warn(`A request of run ${request.run} failed: ${faultOf(error)}`);
      const outcome = exchange.delivery.complete
        ? "the request was sent, but could not be recorded"
        : "the request was not sent, since it could not be captured";
      throw new S3Error(503, "ServiceUnavailable", `belay: ${outcome}: ${faultOf(error)}`);
    });
  };
}

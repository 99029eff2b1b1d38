import { hash } from "node:crypto";
import { sorted } from "../../../capture/s3/state.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import type { Exchange } from "../exchange.ts";
import { Denied, NOT_SENT } from "./clearance.ts";
import { headersDigest } from "./approval-binding.ts";

/**
 * Gives the digest by which a retry of this write is recognised, unless it is itself one that has to be held back.
 * Without `body`, the payload has to have been streamed to its end.
 */
export async function unlessRetry(gatekeeper: Gatekeeper, exchange: Exchange, record: ActionRecord, body?: Buffer) {
  const { request, delivery } = exchange;
  const payload = body ? hash("sha256", body) : sorted(Object.entries(delivery.digests));
  const { method, bucket, key, query } = request;
  const digest = digestOf(JSON.stringify([method, bucket, key, sorted([...query]), headersDigest(request), payload]));
  const earlier = await gatekeeper.earlierAttempt(() => digest);
  const refusal = earlier && (await gatekeeper.holdBack(earlier, record, NOT_SENT));
  if (refusal) throw new Denied(refusal);
  return digest;
}

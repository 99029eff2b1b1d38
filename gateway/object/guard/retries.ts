import { hash } from "node:crypto";
import { sorted } from "../../../capture/s3/state.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { Admission } from "../../path/admission.ts";
import type { Exchange } from "../exchange.ts";
import { Denied } from "./denied.ts";
import { headersDigest } from "./approval-binding.ts";

/**
 * Gives the digest by which a retry of this write is recognised, unless it is itself one that has to be held back.
 * Without `body`, the payload has to have been streamed to its end.
 */
export async function unlessRetry(admission: Admission, exchange: Exchange, body?: Buffer) {
  const { request, delivery } = exchange;
  const payload = body ? hash("sha256", body) : sorted(Object.entries(delivery.digests));
  const { method, bucket, key, query } = request;
  const digest = digestOf(JSON.stringify([method, bucket, key, sorted([...query]), headersDigest(request), payload]));
  const blocked = await admission.blockIfRetry(digest);
  if (blocked) throw new Denied(await blocked.record());
  return digest;
}

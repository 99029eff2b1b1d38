import { isRegion } from "../../base/s3-settings.ts";
import { S3Error } from "./exchange.ts";
import { decodeComponent, encodePath, type Head, invalid } from "./head.ts";
import { ALGORITHM, canonicalQuery, sameSignature, Signer, timestampOf, UNSIGNED, wrongSignature } from "./sigv4.ts";

/** What a request says about its own signature. */
export interface Claim {
  accessKeyId: string;
  region: string;
  timestamp: string;
  signedHeaders: string[];
  signature: string;
  payloadHash: string;
}

export const MAX_SKEW_MS = 15 * 60e3;
export const MAX_EXPIRES_SECONDS = 7 * 86_400;
const PAYLOAD_HASH = "x-amz-content-sha256";

export const denied = (message: string): S3Error => new S3Error(403, "AccessDenied", `belay: ${message}`);
const unsupported = (what: string) =>
  new S3Error(400, "InvalidRequest", `belay: ${what} is not supported. Please use ${ALGORITHM}.`);

export function checkAlgorithm(algorithm: string): void {
  if (algorithm === "AWS") throw unsupported("Signature Version 2 in a header");
  if (algorithm.startsWith("AWS4-ECDSA")) throw unsupported("Signature Version 4A");
  if (algorithm !== ALGORITHM) throw unsupported("this kind of authorization");
}

function timeOf(timestamp: string): number {
  const time = Date.parse(timestamp.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, "$1-$2-$3T$4:$5:$6Z"));
  if (!Number.isNaN(time) && timestampOf(new Date(time)) === timestamp) return time;
  throw denied("the request needs a date such as 20240131T235959Z in x-amz-date");
}

/** `code` is S3's name for a malformed one, which depends on where it was sent. */
export function parseCredential(credential: string, timestamp: string, code: string) {
  const malformed = (message: string) => new S3Error(400, code, `belay: ${message}`);
  const parts = credential.split("/");
  const [day, region = "", service, terminator] = parts.splice(-4);
  if (parts.length === 0 || terminator !== "aws4_request" || (region && !isRegion(region)))
    throw malformed("the credential must be KEY/DATE/REGION/s3/aws4_request");
  if (service !== "s3") throw malformed(`this endpoint serves S3 alone, and the request is for "${service}"`);
  if (day !== timestamp.slice(0, 8)) throw malformed("the credential's date is not the request's");
  return { accessKeyId: parts.join("/"), region };
}

function claimFrom(field: (name: string) => string | undefined, code: string, timestamp: string, payloadHash: string) {
  const [credential, signedHeaders, signature] = ["Credential", "SignedHeaders", "Signature"].map(field);
  if (!credential || !signedHeaders || !signature)
    throw new S3Error(400, code, "belay: a signature needs its Credential, SignedHeaders and Signature");
  const { accessKeyId, region } = parseCredential(credential, timestamp, code);
  return { accessKeyId, region, timestamp, signedHeaders: signedHeaders.split(";"), signature, payloadHash };
}

function headerClaim({ headers }: Head, authorization: string, now: number): Claim {
  const [algorithm = "", ...pairs] = authorization.split(/[ ,]+/);
  checkAlgorithm(algorithm);
  const date = new Date(headers.get("date") ?? NaN);
  const timestamp = headers.get("x-amz-date") ?? (Number.isNaN(date.getTime()) ? "" : timestampOf(date));
  if (Math.abs(timeOf(timestamp) - now) > MAX_SKEW_MS)
    throw new S3Error(403, "RequestTimeTooSkewed", "belay: the request's time is over 15 minutes from the gateway's");
  const field = (name: string) => pairs.find((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1);
  const claim = claimFrom(field, "AuthorizationHeaderMalformed", timestamp, headers.get(PAYLOAD_HASH) ?? "");
  if (!claim.payloadHash) throw new S3Error(400, "InvalidRequest", `belay: the header ${PAYLOAD_HASH} is missing`);
  return claim;
}

function presignedClaim({ query, headers }: Head, now: number): Claim {
  const code = "AuthorizationQueryParametersError";
  const field = (name: string) => query.get(`X-Amz-${name}`);
  checkAlgorithm(field("Algorithm") ?? "");
  const [timestamp = "", expires = ""] = ["Date", "Expires"].map(field);
  if (!/^\d+$/.test(expires) || Number(expires) > MAX_EXPIRES_SECONDS)
    throw new S3Error(400, code, `belay: X-Amz-Expires must be a number of seconds, up to ${MAX_EXPIRES_SECONDS}`);
  const signedAt = timeOf(timestamp);
  if (signedAt - now > MAX_SKEW_MS) throw denied("the request is not valid yet");
  if (now > signedAt + Number(expires) * 1000) throw denied("the request has expired");
  const signedHash = field("SignedHeaders")?.split(";").includes(PAYLOAD_HASH) ? headers.get(PAYLOAD_HASH) : undefined;
  return claimFrom(field, code, timestamp, field("Content-Sha256") ?? signedHash ?? UNSIGNED);
}

function unverifiedClaim(head: Head, now: number): Claim {
  const { query, headers } = head;
  const authorization = headers.get("authorization");
  const presigned = query.has("X-Amz-Algorithm") || query.has("X-Amz-Signature");
  if (authorization && presigned) throw invalid("sign a request in its header or in its URL, not in both");
  if (authorization) return headerClaim(head, authorization, now);
  if (presigned) return presignedClaim(head, now);
  throw denied("anonymous requests are refused; sign with a run's keys");
}

/** Refuses what no secret could make right. */
export function claimOf(head: Head, now: number): Claim {
  const claim = unverifiedClaim(head, now);
  const mustBeSigned = [...head.headers.keys()].filter((name) => name.startsWith("x-amz-") && name !== PAYLOAD_HASH);
  const unsigned = ["host", ...mustBeSigned].filter((name) => !claim.signedHeaders.includes(name));
  if (unsigned.length > 0)
    throw denied(`there were headers in the request that were not signed: ${unsigned.join(", ")}`);
  return claim;
}

/** Returns the signer that the body's chunks are checked with. */
export function verifyClaim(head: Head, claim: Claim, secret: string): Signer {
  const signer = new Signer(secret, claim.timestamp, claim.region);
  const signable = {
    method: head.method,
    query: canonicalQuery([...head.query].filter(([name]) => name !== "X-Amz-Signature")),
    headers: claim.signedHeaders.map((name) => [name, head.headers.get(name) ?? ""] as const),
    payloadHash: claim.payloadHash,
  };
  const matches = (path: string) => sameSignature(signer.request({ ...signable, path }), claim.signature);
  // Some clients sign the path as they send it, and some in its canonical form. Both name the same key.
  if (matches(head.path) || matches(encodePath(decodeComponent(head.path)))) return signer;
  throw wrongSignature("the request");
}

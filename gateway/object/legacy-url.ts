/** URLs presigned with Signature Version 2, which boto3 and `aws s3 presign` make unless they are told otherwise. */

import { createHmac } from "node:crypto";
import { addressOf, type Naming } from "./address.ts";
import { denied, MAX_EXPIRES_SECONDS, MAX_SKEW_MS } from "./claim.ts";
import { asHeaderValue, type Head, invalid } from "./head.ts";
import { ALGORITHM, sameSignature, wrongSignature } from "./sigv4.ts";

const OF_SIGNATURE = ["AWSAccessKeyId", "Signature", "Expires"];
const CONTENT_HEADERS = ["content-md5", "content-type"];
/** This signature leaves other parameters out, so whoever has the URL could make another request of it. */
const SIGNED_PARAMETER =
  /^(versionId|partNumber|uploadId|uploads|acl|tagging|response-(content-(type|language|disposition|encoding)|expires|cache-control))$/;

const isAmz = (name: string): boolean => name.startsWith("x-amz-");
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

/** Undefined for any other request. Refuses what no secret could make right. */
export function legacyKeyOf({ query, headers }: Head, now: number): string | undefined {
  const [accessKeyId, signature, expires = ""] = OF_SIGNATURE.map((name) => query.get(name));
  if (accessKeyId === undefined) return undefined;
  if (headers.has("authorization")) throw invalid("sign a request in its header or in its URL, not in both");
  if (!signature || !/^\d+$/.test(expires)) throw denied("the URL needs its Signature, and a time in Expires");
  const leftMs = Number(expires) * 1000 - now;
  if (leftMs < 0) throw denied("the request has expired");
  if (leftMs > MAX_EXPIRES_SECONDS * 1000 + MAX_SKEW_MS) throw denied("a URL can be good for at most 7 days");
  if (headers.get("x-amz-content-sha256")?.startsWith("STREAMING"))
    throw denied(`a body in aws-chunked needs ${ALGORITHM}`);
  return accessKeyId;
}

/** Gives the request without its signature, and with the headers that the URL stood in for. */
export function verifyLegacyUrl(head: Head, secret: string, naming: Naming): Head {
  const [query, headers] = [new Map<string, string>(), new Map(head.headers)];
  for (const [name, text] of head.query) {
    if (SIGNED_PARAMETER.test(name)) query.set(name, text);
    else if (isAmz(name) || CONTENT_HEADERS.includes(name)) {
      const [header, value] = [name.toLowerCase(), asHeaderValue(name, text)];
      if ((headers.get(header) ?? value) !== value)
        throw invalid(`${name} has one value in the URL, and another in a header`);
      headers.set(header, value);
    } else if (!OF_SIGNATURE.includes(name))
      throw denied(`Signature Version 2 does not cover the parameter "${name}". Please use ${ALGORITHM}.`);
  }

  const { bucket } = addressOf({ ...head, path: "/" }, naming);
  const parameters = [...query.keys()].sort().map((name) => (query.get(name) ? `${name}=${query.get(name)}` : name));
  const resource = `${bucket ? `/${bucket}` : ""}${head.path}${query.size > 0 ? `?${asBytes(parameters.join("&"))}` : ""}`;
  const lines = [
    head.method,
    ...CONTENT_HEADERS.map((name) => headers.get(name) ?? ""),
    head.query.get("Expires"),
    ...[...headers.keys()]
      .filter(isAmz)
      .sort()
      .map((name) => `${name}:${headers.get(name)}`),
    resource,
  ];
  const expected = createHmac("sha1", secret).update(lines.join("\n"), "latin1").digest("base64");
  if (!sameSignature(expected, head.query.get("Signature") ?? "")) throw wrongSignature("the request");
  return { ...head, query, headers };
}

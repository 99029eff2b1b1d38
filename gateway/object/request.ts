import { addressOf, type Naming, plainCopySource } from "./address.ts";
import type { ObjectRequest } from "./exchange.ts";
import { asHeaderValue, type Head, invalid } from "./head.ts";

/** S3's own headers. A store's extensions, such as MinIO's forced delete, would act behind the guard's back. */
const FORWARDED =
  /^(x-amz-.+|content-(type|encoding|language|disposition|md5)|cache-control|expires|range|if-(match|none-match|range|(un)?modified-since))$/;
/** What belongs to the client's signature, or to its framing. */
const CONSUMED =
  /^x-amz-(algorithm|credential|date|expires|signedheaders|signature|security-token|content-sha256|decoded-content-length|trailer|user-agent|te)$/;
const CRC32_OF_NOTHING = "AAAAAA==";

/** Moves a URL's `x-amz-*` parameters among the headers, so that there is one place to look for each. */
function hoist(query: Map<string, string>, headers: Record<string, string>): void {
  for (const [given, text] of query) {
    const name = given.toLowerCase();
    if (!name.startsWith("x-amz-")) continue;
    query.delete(given);
    if (CONSUMED.test(name)) continue;
    const value = asHeaderValue(name, text);
    if ((headers[name] ?? value) !== value) throw invalid(`${name} has one value in the URL, and another in a header`);
    headers[name] = value;
  }
}

/** The request as the guard judges it and the store gets it. */
export function objectRequestOf(head: Head, run: string, size: number | undefined, naming: Naming): ObjectRequest {
  const { method } = head;
  const address = addressOf(head, naming);
  const query = new Map(head.query);
  const headers: Record<string, string> = {};
  for (const [name, value] of head.headers) if (FORWARDED.test(name) && !CONSUMED.test(name)) headers[name] = value;
  hoist(query, headers);

  // The JavaScript SDK presigns an upload with the checksum of a body that it has not seen.
  if (head.query.get("x-amz-checksum-crc32") === CRC32_OF_NOTHING && size !== 0) {
    delete headers["x-amz-checksum-crc32"];
    delete headers["x-amz-sdk-checksum-algorithm"];
  }
  const encodings = headers["content-encoding"]?.split(",") ?? [];
  const kept = encodings.filter((encoding) => encoding.trim().toLowerCase() !== "aws-chunked");
  if (kept.length > 0) headers["content-encoding"] = kept.join(",").trim();
  else delete headers["content-encoding"];
  const source = headers["x-amz-copy-source"];
  if (source !== undefined) headers["x-amz-copy-source"] = plainCopySource(source, naming);
  return { run, method, ...address, query, headers, size, literal: naming.literal };
}

/** Whether the store must read the body to its end before it acts. Anything else may take effect at its head. */
export const isUpload = ({ method, key, query, headers }: ObjectRequest): boolean =>
  method === "PUT" &&
  key !== null &&
  headers["x-amz-copy-source"] === undefined &&
  [...query.keys()].every((name) => /^(partNumber|uploadId|x-.*)$/.test(name));

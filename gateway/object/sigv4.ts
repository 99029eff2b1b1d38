/** Signature Version 4, as S3 uses it: the arithmetic that verifying and signing share. */

import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { hmac, sameBytes } from "../../base/scram.ts";
import { S3Error } from "./exchange.ts";
import { encodeComponent } from "./head.ts";

export const ALGORITHM = "AWS4-HMAC-SHA256";
export const UNSIGNED = "UNSIGNED-PAYLOAD";

const sha256Hex = (bytes: string): string => hash("sha256", Buffer.from(bytes, "latin1"));
const EMPTY_HASH = sha256Hex("");

/** As in 20240131T235959Z. */
export const timestampOf = (date: Date): string => date.toISOString().replace(/[-:]|\.\d+/g, "");

const byName = ([a]: readonly string[], [b]: readonly string[]) => ((a ?? "") < (b ?? "") ? -1 : 1);

export const canonicalQuery = (query: Iterable<readonly [string, string]>): string =>
  Array.from(query, (pair) => pair.map(encodeComponent))
    .sort(byName)
    .map((pair) => pair.join("="))
    .join("&");

export interface Signable {
  method: string;
  /** Encoded, as the query is. */
  path: string;
  query: string;
  /** In the order in which the signature lists them. */
  headers: (readonly [name: string, value: string])[];
  payloadHash: string;
}

export const signedNames = (headers: Signable["headers"]): string => headers.map(([name]) => name).join(";");

const signingKeys = new LRUCache<string, Buffer>({ max: 1000 });

/** Signs with one secret, at one time, for one region. */
export class Signer {
  readonly scope: string;
  readonly #key: Buffer;

  constructor(
    secret: string,
    private readonly timestamp: string,
    region: string,
  ) {
    this.scope = `${timestamp.slice(0, 8)}/${region}/s3/aws4_request`;
    const name = `${this.scope}/${secret}`;
    const known = signingKeys.get(name);
    this.#key = known ?? this.scope.split("/").reduce<Buffer>(hmac, Buffer.from(`AWS4${secret}`));
    if (!known) signingKeys.set(name, this.#key);
  }

  request({ method, path, query, headers, payloadHash }: Signable): string {
    // Not \s or trim(), which would take the byte 0xA0 inside a UTF-8 character for a space.
    const lines = headers.map(([name, value]) => `${name}:${value.replace(/[ \t]+/g, " ").replace(/^ | $/g, "")}\n`);
    const canonical = [method, path, query, lines.join(""), signedNames(headers), payloadHash].join("\n");
    return this.#sign(ALGORITHM, sha256Hex(canonical));
  }

  policy(base64: string): string {
    return hmac(this.#key, base64).toString("hex");
  }

  chunk(previous: string, dataHash: string): string {
    return this.#sign(`${ALGORITHM}-PAYLOAD`, previous, EMPTY_HASH, dataHash);
  }

  trailer(previous: string, name: string, value: string): string {
    return this.#sign(`${ALGORITHM}-TRAILER`, previous, sha256Hex(`${name}:${value}\n`));
  }

  #sign(algorithm: string, ...lines: string[]): string {
    return hmac(this.#key, [algorithm, this.timestamp, this.scope, ...lines].join("\n")).toString("hex");
  }
}

export const sameSignature = (a: string, b: string): boolean => sameBytes(Buffer.from(a), Buffer.from(b));

export const wrongSignature = (what: string): S3Error =>
  new S3Error(403, "SignatureDoesNotMatch", `belay: the signature of ${what} does not match; check the secret key`);

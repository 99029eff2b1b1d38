import { verify } from "node:crypto";
import { challengeOf, parsePasskey, verifyAssertion } from "./passkey.ts";
import { isPublicKey, parsePublicKey } from "./public-key.ts";

/** A token is `belay1.KEY.CLAIMS.SIGNATURE`, the last two in base64url. */
const TOKEN_VERSION = "belay1";

/** The kind is signed too, so that a signature given for one purpose serves no other. */
export const signedBytes = (kind: string, keyId: string, payload: string): Buffer =>
  Buffer.from(JSON.stringify([TOKEN_VERSION, kind, keyId, payload]));

export interface Claims {
  /** ISO 8601. */
  expiresAt: string;
  [name: string]: unknown;
}

export interface Signed {
  keyId: string;
  claims: Claims;
  byPasskey: boolean;
}

/** Only `signer.ts` makes one. Other code can be handed one without being able to reach a key. */
export interface Signer {
  keyId: string;
  publicKey: string;
  sign(kind: string, claims: Claims): Promise<string>;
}

/** A token, with the key that made it. */
export interface Signature {
  keyId: string;
  token: string;
}

export const expiryIn = (milliseconds: number): string => new Date(Date.now() + milliseconds).toISOString();

export const payloadOf = (claims: Claims): string => Buffer.from(JSON.stringify(claims)).toString("base64url");

export const tokenOf = (keyId: string, payload: string, signature: Buffer): string =>
  [TOKEN_VERSION, keyId, payload, signature.toString("base64url")].join(".");

/** What one of these keys signed, whether or not it has expired. Undefined for anything else. */
export async function readToken(
  keys: ReadonlyMap<string, { publicKey: string }>,
  kind: string,
  token: string,
): Promise<Signed | undefined> {
  const [version, keyId = "", payload = "", encoded = "", ...rest] = token.split(".");
  const key = keys.get(keyId);
  const signature = Buffer.from(encoded, "base64url");
  // The decoder forgives stray characters, which would give one signature many spellings.
  const wellFormed = version === TOKEN_VERSION && rest.length === 0 && signature.toString("base64url") === encoded;
  if (!wellFormed || !key) return undefined;
  const { publicKey } = key;
  const passkey = parsePasskey(publicKey);
  const isGood = passkey
    ? await verifyAssertion(passkey, challengeOf(kind, payload), signature)
    : isPublicKey(publicKey) && verify(null, signedBytes(kind, keyId, payload), parsePublicKey(publicKey), signature);
  if (!isGood) return undefined;
  return { keyId, claims: JSON.parse(Buffer.from(payload, "base64url").toString()), byPasskey: passkey !== undefined };
}

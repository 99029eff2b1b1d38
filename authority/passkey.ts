// A passkey as an approver's key: its public form, and the check of what it signed.
import { hash } from "node:crypto";

export interface Passkey {
  /** The credential's id, in base64url. */
  id: string;
  /** In COSE, in base64url. */
  key: string;
  /** It signs for this origin alone. Being part of the key, it outlasts a change of BELAY_PUBLIC_URL. */
  origin: string;
}

/** What an authenticator answers, each in base64url. */
export interface Assertion {
  authenticatorData: string;
  clientDataJSON: string;
  signature: string;
}

export const formatPasskey = ({ id, key, origin }: Passkey): string => `passkey:${id}:${key}@${origin}`;

export function parsePasskey(publicKey: string): Passkey | undefined {
  const [, id, key, origin] = /^passkey:([\w-]+):([\w-]+)@(https?:\/\/[\w.:-]+)$/.exec(publicKey) ?? [];
  return id && key && origin && URL.canParse(origin) ? { id, key, origin } : undefined;
}

export const isPasskey = ({ publicKey }: { publicKey: string }): boolean => parsePasskey(publicKey) !== undefined;

/** It covers the claims' expiry too. An approval's digest alone would let an assertion be presented again later. */
export const challengeOf = (kind: string, payload: string): string =>
  hash("sha256", JSON.stringify(["belay passkey 1", kind, payload]), "base64url");

/** As a token's signature. */
export const packAssertion = ({ authenticatorData, clientDataJSON, signature }: Assertion): Buffer =>
  Buffer.from([authenticatorData, clientDataJSON, signature].join("."));

/** Whether the passkey signed this challenge, at its own origin and after it had verified its user. */
export async function verifyAssertion({ id, key, origin }: Passkey, challenge: string, packed: Buffer) {
  const [authenticatorData = "", clientDataJSON = "", signature = ""] = packed.toString().split(".");
  const response = { authenticatorData, clientDataJSON, signature };
  // It takes a tenth of a second to load, and most commands meet no passkey.
  const { verifyAuthenticationResponse } = await import("@simplewebauthn/server");
  return verifyAuthenticationResponse({
    response: { id, rawId: id, type: "public-key", response, clientExtensionResults: {} },
    // A stored assertion is checked again at each use, so its counter cannot be expected to have risen.
    credential: { id, publicKey: new Uint8Array(Buffer.from(key, "base64url")), counter: 0 },
    expectedChallenge: challenge,
    expectedOrigin: origin,
    expectedRPID: new URL(origin).hostname,
    requireUserVerification: true,
  }).then(
    ({ verified }) => verified,
    () => false,
  );
}

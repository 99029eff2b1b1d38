// Making a passkey. The gateway stores nothing of it until an enrolled key has signed for it.
import type { RegistrationResponseJSON } from "@simplewebauthn/server";
import { formatPasskey } from "../../authority/passkey.ts";
import { keyIdOf } from "../../authority/public-key.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import type { ConsoleParts } from "./parts.ts";

export async function passkeyOptions({ publicUrl }: ConsoleParts, name: string) {
  const { generateRegistrationOptions } = await import("@simplewebauthn/server");
  return generateRegistrationOptions({
    rpName: "Belay",
    rpID: publicUrl.hostname,
    userName: name,
    userDisplayName: name,
    authenticatorSelection: { residentKey: "required", userVerification: "required" },
  });
}

export async function publicKeyOf(
  { publicUrl: { origin, hostname } }: ConsoleParts,
  response: RegistrationResponseJSON,
) {
  const { verifyRegistrationResponse } = await import("@simplewebauthn/server");
  const { registrationInfo } = await verifyRegistrationResponse({
    response,
    // A fresh challenge would prove nothing here. The trust comes from the signature that enrols the key.
    expectedChallenge: () => true,
    expectedOrigin: origin,
    expectedRPID: hostname,
    requireUserVerification: true,
  }).catch((error: unknown) => {
    throw new UsageError(`That passkey cannot be used: ${messageOf(error)}`);
  });
  if (!registrationInfo) throw new UsageError("That passkey cannot be used: its attestation does not hold.");
  const { id, publicKey: key } = registrationInfo.credential;
  const publicKey = formatPasskey({ id, key: Buffer.from(key).toString("base64url"), origin });
  return { keyId: keyIdOf(publicKey), publicKey };
}

// A passkey in software, which unlike a browser can be made to misbehave.
import { generateKeyPairSync, hash, randomBytes, sign } from "node:crypto";
import { formatPasskey } from "../../../authority/passkey.ts";

const [PRESENT, VERIFIED] = [1, 4];

export function softPasskey(origin: string) {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const { x, y } = publicKey.export({ format: "jwk" });
  const [hexX, hexY] = [x!, y!].map((coordinate) => Buffer.from(coordinate, "base64url").toString("hex"));
  // In CBOR: an EC2 key for ES256 on P-256.
  const key = Buffer.from(`a5010203262001215820${hexX}225820${hexY}`, "hex").toString("base64url");
  const id = randomBytes(16).toString("base64url");

  function answer(challenge: string, { at = origin, isVerified = true } = {}) {
    const clientData = Buffer.from(JSON.stringify({ type: "webauthn.get", challenge, origin: at }));
    const flags = Buffer.from([PRESENT | (isVerified ? VERIFIED : 0), 0, 0, 0, 0]);
    const data = Buffer.concat([hash("sha256", new URL(origin).hostname, "buffer"), flags]);
    const signature = sign("sha256", Buffer.concat([data, hash("sha256", clientData, "buffer")]), privateKey);
    const [authenticatorData, clientDataJSON, signed] = [data, clientData, signature].map((bytes) =>
      bytes.toString("base64url"),
    );
    return {
      id,
      response: { authenticatorData: authenticatorData!, clientDataJSON: clientDataJSON!, signature: signed! },
    };
  }
  return { publicKey: formatPasskey({ id, key, origin }), answer };
}

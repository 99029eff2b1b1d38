/** tls-server-end-point (RFC 5929): ties a SCRAM exchange to the certificate that the server showed. */

import { createHash } from "node:crypto";

export const BOUND_HEADER = "p=tls-server-end-point,,";

/** The hash to use, by the DER object identifiers that a signature algorithm may contain. */
const HASHES = Object.entries({
  // RSA, ECDSA, and the hash named inside RSA-PSS's parameters.
  sha224: ["2a864886f70d01010e", "2a8648ce3d040301", "608648016503040204"],
  sha384: ["2a864886f70d01010c", "2a8648ce3d040303", "608648016503040202"],
  sha512: ["2a864886f70d01010d", "2a8648ce3d040304", "608648016503040203"],
  // MD5 and SHA-1 are replaced by SHA-256, which therefore also serves every other RSA-PSS.
  sha256: [
    "2a864886f70d01010b",
    "2a8648ce3d040302",
    "2a864886f70d01010a",
    "2a864886f70d010104",
    "2a864886f70d010105",
    "2a8648ce3d0401",
  ],
});

/** Where the content of the DER element at `at` lies. */
function element(der: Buffer, at: number): { start: number; end: number } {
  const first = der.readUInt8(at + 1);
  const lengthBytes = first < 0x80 ? 0 : first & 0x7f;
  const start = at + 2 + lengthBytes;
  return { start, end: start + (lengthBytes ? der.readUIntBE(at + 2, lengthBytes) : first) };
}

/** Undefined for a signature with no hash of its own, such as Ed25519, where the RFC defines no binding. */
export function endPointHash(certificate: Buffer): Buffer | undefined {
  // Node 20 does not tell a certificate's signature algorithm. It is the element after the signed part.
  const signedPart = element(certificate, element(certificate, 0).start);
  const { start, end } = element(certificate, signedPart.end);
  const algorithm = certificate.subarray(start, end);
  const [hash] = HASHES.find(([, identifiers]) => identifiers.some((id) => algorithm.includes(id, 0, "hex"))) ?? [];
  return hash === undefined ? undefined : createHash(hash).update(certificate).digest();
}

/** The value of `c=` in the client's final message. */
export function bindingAttribute(header: string, hash: Buffer | undefined): string {
  const parts = header === BOUND_HEADER && hash ? [Buffer.from(header), hash] : [Buffer.from(header)];
  return Buffer.concat(parts).toString("base64");
}

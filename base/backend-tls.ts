import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import {
  checkServerIdentity,
  type ConnectionOptions,
  createSecureContext,
  rootCertificates,
  type SecureContext,
} from "node:tls";
import { messageOf, UsageError } from "./errors.ts";

export const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] as const;
export type SslMode = (typeof SSL_MODES)[number];

type Keywords = ReadonlyMap<string, string>;

function fileOf(keywords: Keywords, name: string): Buffer | undefined {
  const path = keywords.get(name);
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    throw new UsageError(`its ${name} cannot be read: ${messageOf(error)}`);
  }
}

/** The file of authorities that OpenSSL would read here: on Debian, on Red Hat, and on Alpine or macOS. */
export const systemRootsFile = (): string | undefined =>
  [
    process.env.SSL_CERT_FILE,
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
  ].find((file) => file && existsSync(file));

export const trustsSystem = (keywords: Keywords): boolean =>
  (keywords.get("sslrootcert") ?? (keywords.get("sslmode")?.toLowerCase() === "verify-full" && "system")) === "system";

function rootsOf(keywords: Keywords): (Buffer | string)[] {
  if (trustsSystem(keywords)) {
    const files = [systemRootsFile(), process.env.NODE_EXTRA_CA_CERTS];
    return [...rootCertificates, ...files.flatMap((file) => (file && existsSync(file) ? [readFileSync(file)] : []))];
  }
  const roots = fileOf(keywords, "sslrootcert");
  // Node would take any file, and trust nothing.
  if (roots && !roots.includes("CERTIFICATE-----")) throw new UsageError("its sslrootcert holds no PEM certificate");
  return roots ? [roots] : [];
}

function contextOf(keywords: Keywords): SecureContext {
  const [ca, cert, key] = [rootsOf(keywords), fileOf(keywords, "sslcert"), fileOf(keywords, "sslkey")];
  if (!cert !== !key) throw new UsageError("sslcert and sslkey must be given together");
  try {
    return createSecureContext({ ca, cert, key, passphrase: keywords.get("sslpassword") });
  } catch (error) {
    throw new UsageError(`its sslcert and sslkey cannot be used: ${messageOf(error)}`);
  }
}

/** What libpq would check under this sslmode, as options for `tls.connect`. */
export function backendTls(host: string, sslmode: SslMode, keywords: Keywords): ConnectionOptions {
  const roots = trustsSystem(keywords) ? "system" : keywords.get("sslrootcert");
  if (roots === "system" && sslmode !== "verify-full") {
    throw new UsageError("sslrootcert=system needs sslmode=verify-full, since anyone can get a public certificate");
  }
  if (roots === undefined && sslmode === "verify-ca") {
    throw new UsageError("sslmode=verify-ca needs sslrootcert=FILE; for public authorities, use sslmode=verify-full");
  }
  return {
    host,
    servername: isIP(host) ? undefined : host,
    ALPNProtocols: ["postgresql"],
    secureContext: contextOf(keywords),
    // libpq checks the chain in every mode once it has a root certificate.
    rejectUnauthorized: roots !== undefined,
    checkServerIdentity: sslmode === "verify-full" ? checkServerIdentity : () => undefined,
  };
}

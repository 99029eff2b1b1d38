import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const P256 = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];

/** A folder of certificates, made by the openssl program. */
export function certificateFolder() {
  const folder = mkdtempSync(join(tmpdir(), "belay-tls-"));

  function selfSigned(name: string, flags = P256) {
    const [certFile, keyFile] = [join(folder, `${name}.crt`), join(folder, `${name}.key`)];
    const request = ["req", "-x509", "-nodes", "-days", "2", "-subj", `/CN=${name}`];
    execFileSync("openssl", [...request, "-out", certFile, "-keyout", keyFile, ...flags], { stdio: "pipe" });
    return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
  }

  const authority = selfSigned("authority");
  const signing = ["-CA", authority.certFile, "-CAkey", authority.keyFile, "-addext", "basicConstraints=CA:FALSE"];
  return {
    authority,
    selfSigned,
    issue: (name: string) => selfSigned(name, [...P256, ...signing, "-addext", `subjectAltName=DNS:${name}`]),
    remove: () => rmSync(folder, { recursive: true }),
  };
}

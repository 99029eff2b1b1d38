import { createHash, createHmac, pbkdf2Sync } from "node:crypto";

/** What Postgres stores for a password, with one round of hashing. Its own 4,096 would be paid at every login. */
export function quickVerifier(password: string): string {
  const salt = Buffer.from("a test's salt");
  const salted = pbkdf2Sync(password, salt, 1, 32, "sha256");
  const key = (name: string) => createHmac("sha256", salted).update(name).digest();
  const stored = createHash("sha256").update(key("Client Key")).digest();
  return `SCRAM-SHA-256$1:${salt.toString("base64")}$${stored.toString("base64")}:${key("Server Key").toString("base64")}`;
}

import type { Ledger } from "../ledger/ledger.ts";
import { enrolledKeys } from "./approvers.ts";
import { readToken, type Signed } from "./token.ts";

/** Undefined unless a key that is enrolled now signed it, as this kind, and it has not expired. */
export async function verifySigned(ledger: Ledger, kind: string, token: string): Promise<Signed | undefined> {
  const signed = await readToken(await enrolledKeys(ledger), kind, token);
  return signed && Date.now() < Date.parse(signed.claims.expiresAt) ? signed : undefined;
}

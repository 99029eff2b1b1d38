import { randomBytes } from "node:crypto";
import { Refused } from "../base/errors.ts";
import { digestOf } from "../ledger/chain/chain.ts";
import type { Grant } from "../ledger/approvals/grants.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { grantsHeldBy, isInScope } from "./grants.ts";

export interface Claim {
  run: string;
  name: string;
  /** What it acts on, such as `origin:main`. */
  context: string[];
}

export interface IssuedToken {
  token: string;
  grant: string;
  expiresAt: string;
}

const PREFIX = "belay_cap1_";

/** Never empty: it throws the reason instead. */
export async function coveringGrants(ledger: Ledger, { run, name, context }: Claim): Promise<Grant[]> {
  const held = await grantsHeldBy(ledger, run, name);
  if (held.length === 0) throw new Refused(`run ${run} holds no grant of ${name}`);
  const covering = held.filter((grant) => isInScope(grant, context));
  if (covering.length === 0) {
    const scope = held.flatMap((grant) => grant.scope ?? []).join(", ");
    throw new Refused(`it is outside the scope of the grant of ${name}, which is ${scope}`);
  }
  return covering;
}

/** The gateway cannot sign. A token is a random name for an entry in the ledger, and means nothing without its grant. */
export async function issueToken(ledger: Ledger, claim: Claim, ttlMs: number): Promise<IssuedToken> {
  const { run, name, context } = claim;
  const token = PREFIX + randomBytes(32).toString("base64url");
  for (const grant of await coveringGrants(ledger, claim)) {
    const expiresAt = new Date(Math.min(Date.now() + ttlMs, Date.parse(grant.expiresAt))).toISOString();
    if (await ledger.saveToken(grant, { digest: digestOf(token), run, context, expiresAt }))
      return { token, grant: grant.id, expiresAt };
  }
  throw new Refused(`run ${run} has used up its grant of ${name}`);
}

/** Checks the signature afresh, since the grant or its key may have been withdrawn. */
export async function assertGrantHolds(ledger: Ledger, id: string, { run, name, context }: Claim): Promise<void> {
  const grant = (await grantsHeldBy(ledger, run, name)).find((held) => held.id === id);
  if (!grant || !isInScope(grant, context)) throw new Refused(`no grant of ${name} stands behind the token`);
}

/** Spends the token, and returns the id of its grant. One that does not fit stays unspent. */
export async function redeemToken(ledger: Ledger, token: string, claim: Claim): Promise<string> {
  const stored = await ledger.storedToken(digestOf(token));
  if (stored?.run !== claim.run) throw new Refused("the token was not issued to this run");
  const spent = new Refused("the token has already been used");
  if (stored.spentAt) throw spent;
  if (Date.parse(stored.expiresAt) <= Date.now()) throw new Refused("the token has expired");
  if (!claim.context.every((target) => stored.context.includes(target)))
    throw new Refused("the token was issued for another context");
  await assertGrantHolds(ledger, stored.grantId, claim);
  if (!(await ledger.spendToken(stored))) throw spent;
  return stored.grantId;
}

import { z } from "zod";
import type { Grant } from "../ledger/approvals/grants.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { compileGlobs } from "../policy/glob.ts";
import { verifySigned } from "./verify.ts";

const grantSchema: z.ZodType<Grant> = z.object({
  version: z.literal(1),
  id: z.string(),
  name: z.string(),
  run: z.string().nullable(),
  role: z.string().nullable(),
  scope: z.array(z.string()).nullable(),
  uses: z.int().nullable(),
  expiresAt: z.iso.datetime(),
});

/** The grant as it was signed, if a key that is still enrolled signed it and it has neither expired nor been revoked. */
async function inForce(ledger: Ledger, stored: { id: string; signed: string }): Promise<Grant | undefined> {
  const grant = grantSchema.safeParse((await verifySigned(ledger, "grant", stored.signed))?.claims).data;
  // A signature copied to another row would escape its revocation.
  if (grant?.id !== stored.id || Date.parse(grant.expiresAt) <= Date.now()) return undefined;
  return (await ledger.isGrantRevoked(grant.id)) ? undefined : grant;
}

export async function liveGrants(ledger: Ledger, name?: string): Promise<Grant[]> {
  const grants = await Promise.all((await ledger.unexpiredGrants(name)).map((stored) => inForce(ledger, stored)));
  return grants.filter((grant) => grant !== undefined).filter((grant) => name === undefined || grant.name === name);
}

export type GrantState = "in force" | "used up" | "run revoked";

/** Those that have neither expired nor been withdrawn. A role's uses are counted for each run, so it is never used up. */
export async function grantsWithUses(ledger: Ledger): Promise<(Grant & { used: number; state: GrantState })[]> {
  async function withUses(grant: Grant) {
    const [{ id, run, uses }, used] = [grant, await ledger.grantUses(grant.id)];
    const isRevoked = run !== null && !!(await ledger.run(run))?.revokedAt;
    const isUsedUp = run !== null && uses !== null && (await ledger.grantUses(id, run)) >= uses;
    const state: GrantState = isUsedUp ? "used up" : isRevoked ? "run revoked" : "in force";
    return { ...grant, used, state };
  }
  return Promise.all((await liveGrants(ledger)).map(withUses));
}

/** A sub-agent's run inherits nothing: it needs a grant or a role of its own. */
export async function grantsHeldBy(ledger: Ledger, run: string, name: string): Promise<Grant[]> {
  const grants = await liveGrants(ledger, name);
  if (grants.length === 0 || (await ledger.fence.current()) || (await ledger.run(run))?.revokedAt !== null) return [];
  const role = await ledger.roleOf(run);
  return grants.filter((grant) => grant.run === run || (role !== null && grant.role === role));
}

export function isInScope({ scope }: Grant, context: readonly string[]): boolean {
  if (scope === null) return true;
  const allowed = compileGlobs(scope, "exact");
  return context.length > 0 && context.every((target) => allowed.test(target));
}

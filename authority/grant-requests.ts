import { shellWord } from "../base/text.ts";
import type { GrantRequest } from "../ledger/approvals/grant-requests.ts";
import type { Grant } from "../ledger/approvals/grants.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { grantsHeldBy, isInScope } from "./grants.ts";

type Terms = Omit<GrantRequest, "at" | "reason">;

/** The words after `belay` that grant exactly this. With `=`, a scope cannot pass for an option. */
export const grantWords = ({ name, run, scope, uses, minutes }: Terms): string =>
  ["grant", name, "--run", run, ...scope.map((glob) => `--scope=${glob}`), "--uses", `${uses}`, "--for", `${minutes}m`]
    .map(shellWord)
    .join(" ");

/** The run's grants of that name that have a use left. */
export async function usableGrants(ledger: Ledger, run: string, name: string) {
  const usable: (Grant & { usesLeft: number | null })[] = [];
  for (const grant of await grantsHeldBy(ledger, run, name)) {
    const usesLeft = grant.uses === null ? null : grant.uses - (await ledger.grantUses(grant.id, run));
    if (usesLeft === null || usesLeft > 0) usable.push({ ...grant, usesLeft });
  }
  return usable;
}

export const covers = (grants: Grant[], { scope }: Terms): boolean => grants.some((grant) => isInScope(grant, scope));

/** A grant to the run removes its request. One to its role only hides it. */
export async function openRequests(ledger: Ledger): Promise<GrantRequest[]> {
  const open: GrantRequest[] = [];
  for (const request of await ledger.grantRequests())
    if (!covers(await usableGrants(ledger, request.run, request.name), request)) open.push(request);
  return open;
}

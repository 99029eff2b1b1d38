import { Refused } from "../../base/errors.ts";
import { FENCED } from "../../ledger/recovery/fence.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { ActionScope } from "../../ledger/actions/records.ts";

/** `outcome` says what did not happen: "Nothing was undone". */
export async function refuseIfFenced(ledger: Ledger, outcome: string): Promise<void> {
  if (await ledger.fence.current()) throw new Refused(`${outcome}: ${FENCED}. See "belay fence status".`);
}

/** A deferred action is neither undone nor recovered until someone has signed for its outcome. */
export async function refuseIfDeferred(ledger: Ledger, { runs, action }: ActionScope, outcome: string): Promise<void> {
  for (const id of await ledger.reconciliation.exceptions("deferred")) {
    const deferred = action === undefined || action === id ? await ledger.action(id) : undefined;
    if (deferred && runs.includes(deferred.run))
      throw new Refused(`${outcome}: action ${id} is deferred. "belay fence reconcile" takes its outcome.`);
  }
}

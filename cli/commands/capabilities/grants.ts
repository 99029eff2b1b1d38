/** Taking authority away needs no signature, so these commands load no signer. */

import { grantWords, openRequests } from "../../../authority/grant-requests.ts";
import { grantsWithUses } from "../../../authority/grants.ts";
import { Refused, UsageError } from "../../../base/errors.ts";
import { report } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { requestLines } from "../../views/grant-requests.ts";
import { grantTable } from "../../views/grants.ts";
import { Workspace } from "../../workspace.ts";

export async function list(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const grants = await grantsWithUses(await workspace.ledger());
  report(options, grants, () => (grants.length > 0 ? grantTable(grants) : ["No grant is in force."]));
}

export async function requests(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const open = await openRequests(await workspace.ledger());
  const listed = open.map((request) => ({ ...request, command: `belay ${grantWords(request)}` }));
  report(options, listed, () =>
    open.length > 0 ? requestLines(open, (words) => workspace.commandLine(words)) : ["No run is asking for a grant."],
  );
}

export async function revoke(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  if (!(await ledger.storedGrant(id))) throw new UsageError(`There is no grant ${id}. "belay grants" lists them.`);
  await ledger.revokeGrant(id);
  report(options, { id }, () => [`Revoked ${id}, and with it every token that was issued under it.`]);
}

export async function cancel(options: GlobalOptions, only?: string): Promise<void> {
  await using workspace = new Workspace(options);
  const cancelled = await (await workspace.ledger()).cancelCountdowns(only);
  if (cancelled.length === 0)
    throw new Refused(`No command${only ? ` ${only}` : ""} is waiting to start. "belay log" shows what has run.`);
  report(options, cancelled, () => cancelled.map(({ id, name, run }) => `Cancelled ${id}: ${name} of ${run}.`));
}

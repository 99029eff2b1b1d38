/** Taking authority away needs no signature, so these commands load no signer. */

import { grantWords, openRequests } from "../../../authority/grant-requests.ts";
import { grantsWithUses } from "../../../authority/grants.ts";
import { UsageError } from "../../../base/errors.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { requestLines } from "../../views/grant-requests.ts";
import { grantTable } from "../../views/grants.ts";
import { Workspace } from "../../workspace.ts";

async function list(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const grants = await grantsWithUses(await workspace.ledger());
  report(options, grants, () => (grants.length > 0 ? grantTable(grants) : ["No grant is in force."]));
}

async function requests(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const open = await openRequests(await workspace.ledger());
  const listed = open.map((request) => ({ ...request, command: `belay ${grantWords(request)}` }));
  report(options, listed, () =>
    open.length > 0 ? requestLines(open, (words) => workspace.commandLine(words)) : ["No run is asking for a grant."],
  );
}

async function revoke(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const ledger = await workspace.ledger();
  if (!(await ledger.storedGrant(id))) throw new UsageError(`There is no grant ${id}. "belay grants" lists them.`);
  await ledger.revokeGrant(id);
  report(options, { id }, () => [`Revoked ${id}, and with it every token that was issued under it.`]);
}

export const command = new BelayCommand("grants")
  .description("list the grants that have not expired, and whether each is in force")
  .examples("grants")
  .runs(list);
command
  .command("requests")
  .description("list the grants that runs have asked for, each with its command")
  .examples("grants requests")
  .runs(requests);
command
  .command("revoke <id>")
  .description("withdraw a grant and its tokens")
  .examples("grants revoke GRANT")
  .runs(revoke);

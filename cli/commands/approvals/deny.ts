import { denyApproval } from "../../../authority/approvals.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { ownName } from "../../own-name.ts";
import { Workspace } from "../../workspace.ts";

async function deny(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  await denyApproval(await workspace.ledger(), id, `${ownName() || "someone"} (command line)`);
  report(options, { id, status: "denied" }, () => [`Denied ${id}.`]);
}

export const command = new BelayCommand("deny")
  .arguments("<id>")
  .description("turn down a held action, even one that is approved but not yet retried")
  .examples("deny APPROVAL")
  .runs(deny);

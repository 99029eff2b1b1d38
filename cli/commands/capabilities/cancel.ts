import { Refused } from "../../../base/errors.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

async function cancel(options: GlobalOptions, only?: string): Promise<void> {
  await using workspace = new Workspace(options);
  const cancelled = await (await workspace.ledger()).cancelCountdowns(only);
  if (cancelled.length === 0)
    throw new Refused(`No command${only ? ` ${only}` : ""} is waiting to start. "belay log" shows what has run.`);
  report(options, cancelled, () => cancelled.map(({ id, name, run }) => `Cancelled ${id}: ${name} of ${run}.`));
}

export const command = new BelayCommand("cancel")
  .arguments("[id]")
  .description("cancel a command that `exec` is about to start; without an id, all of them")
  .examples("cancel")
  .runs(cancel);

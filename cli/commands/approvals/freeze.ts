import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { formatTime } from "../../time.ts";
import { Workspace } from "../../workspace.ts";

async function freeze(options: GlobalOptions & { reason?: string }): Promise<void> {
  await using workspace = new Workspace(options);
  // A freeze in the wrong home would stop no one, and look as if it had.
  if (!workspace.record && !workspace.settings.backendUrl) throw workspace.noBackend();
  const frozen = await (await workspace.ledger()).freeze(options.reason);
  report(options, { frozen: true, ...frozen }, () => [
    `Every agent's writes are refused, as of ${formatTime(frozen.at)}. Reads and undo go on.`,
    `To lift it: ${workspace.commandLine("thaw")}`,
  ]);
}

export const command = new BelayCommand("freeze")
  .description("refuse every agent's writes")
  .option("--reason <text>", "what agents are told")
  .examples('freeze --reason "checking last night\'s import"')
  .runs(freeze);

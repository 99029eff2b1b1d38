import { Refused } from "../../../base/errors.ts";
import { otherGateway } from "../../../base/home.ts";
import { printable } from "../../../base/text.ts";
import { unpack } from "../../../recovery/backup/archive.ts";
import { restore as putBack } from "../../../recovery/backup/restore.ts";
import { BelayCommand, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { confirm, requireTerminal } from "../../prompt.ts";
import { formatTime } from "../../time.ts";
import { Workspace } from "../../workspace.ts";

async function restore(options: GlobalOptions & { yes?: boolean }, file: string): Promise<void> {
  if (!options.yes) requireTerminal("restore");
  await using workspace = new Workspace(options);
  const { home } = workspace.settings;
  const gateway = otherGateway(home);
  if (gateway) throw new Refused(`The gateway is running as process ${gateway.pid}. Stop it, then restore.`);
  await using archive = await unpack(file, home);
  const taken = formatTime(archive.manifest.createdAt);
  if (!options.yes) await confirm(`Put back the ledger of ${taken}? Every run, approval and grant ends.`);
  const restored = await putBack(archive, workspace.settings);
  report(options, { fenced: true, ...restored }, () => [
    `Restored snapshot ${printable(restored.snapshot.id)} of ${taken}.`,
    `The ledger that it replaced is in ${printable(restored.setAside)}.`,
    ...restored.filled.map((store) => `The ${store} store was missing, and is filled from the archive.`),
    'Writes are refused until "belay fence reconcile" clears the fence. "belay fence status" says what is unsettled.',
  ]);
}

export const command = new BelayCommand("restore")
  .arguments("<file>")
  .description("put an archive's ledger back, and raise the fence")
  .addOption(yesOption())
  .examples("restore monday.belay")
  .runs(restore);

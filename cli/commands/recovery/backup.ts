import { resolve } from "node:path";
import { printable } from "../../../base/text.ts";
import { backUp } from "../../../recovery/backup/backup.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

async function backup(options: GlobalOptions, given: string): Promise<void> {
  await using workspace = new Workspace(options);
  if (!workspace.hasLedger) throw workspace.noBackend();
  const file = resolve(given);
  const { manifest, digest, bytes } = await backUp(await workspace.freshLedger(), workspace.settings, file);
  report(options, { file, ...manifest, digest, bytes }, () => [
    `Wrote snapshot ${manifest.id} to ${printable(file)}: ${bytes.toLocaleString("en")} bytes.`,
    `Digest: ${digest}`,
    "It holds statements and images, so keep it as you keep the data. The database and the vault need their own backups.",
  ]);
}

export const command = new BelayCommand("backup")
  .arguments("<file>")
  .description("write the ledger and the home's images to an archive, without any credential")
  .examples("backup monday.belay")
  .runs(backup);

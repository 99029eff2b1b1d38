import { counted, printable } from "../../../base/text.ts";
import { eraseSetAside } from "../../../recovery/backup/set-aside.ts";
import { forgetRun } from "../../../recovery/retention.ts";
import { BelayCommand, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { manifestsIn } from "../../manifests.ts";
import { report } from "../../output.ts";
import { canAsk, confirm } from "../../prompt.ts";
import { Workspace } from "../../workspace.ts";

async function forget(options: GlobalOptions & { yes?: boolean }, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const resources = await workspace.resources();
  await workspace.compareStores();
  if (!options.yes && canAsk()) await confirm(`Erase the images of ${printable(id)}? It can then never be undone.`);
  const ledger = await workspace.ledger();
  const manifests = await manifestsIn(workspace, false);
  await manifests.withdraw(await ledger.family(id)).finally(() => manifests.close());
  const actions = await forgetRun(ledger, resources, id);
  await eraseSetAside(workspace.settings.home, { runs: await ledger.family(id) });
  report(options, { id, actions }, () => [
    `Erased the images of ${counted(actions, "action")}. ${id} can no longer be undone.`,
  ]);
}

export const command = new BelayCommand("forget")
  .arguments("<run>")
  .description("erase a run's images and statements, after which it cannot be undone")
  .addOption(yesOption())
  .examples("forget RUN")
  .runs(forget);

import { Refused } from "../../../base/errors.ts";
import { otherGateway } from "../../../base/home.ts";
import { printable } from "../../../base/text.ts";
import { BelayCommand, databaseOption, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { confirm, requireTerminal } from "../../prompt.ts";
import { Workspace } from "../../workspace.ts";

async function uninstall(options: GlobalOptions & { yes?: boolean; database?: string }): Promise<void> {
  if (!options.yes) requireTerminal("uninstall");
  await using workspace = new Workspace(options);
  const { home } = workspace.settings;
  const gateway = otherGateway(home);
  if (gateway) throw new Refused(`The gateway is running as process ${gateway.pid}. Stop it, then uninstall.`);

  const database = await workspace.database(options.database);
  await database.isInstalled();
  const name = printable(database.databaseName);
  if (!options.yes) await confirm(`Remove Belay from database ${name}? No run can be undone afterwards.`);
  await database.uninstall();
  const { place } = database.marks;
  if (place && workspace.hasLedger) await (await workspace.ledger()).marks.release(place);
  report(options, { database: database.databaseName, installed: false }, () => [
    `Nothing of Belay's is left in database ${name}.`,
    `The ledger and the backend's URL are in ${home}, which you can delete.`,
  ]);
}

export const command = new BelayCommand("uninstall")
  .description("remove everything of Belay's from the database, images included")
  .addOption(yesOption())
  .addOption(databaseOption())
  .examples("uninstall")
  .runs(uninstall);

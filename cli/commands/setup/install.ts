import { Refused, UsageError } from "../../../base/errors.ts";
import { otherGateway } from "../../../base/home.ts";
import { printable } from "../../../base/text.ts";
import { sentenceOf } from "../../../capture/postgres/install/diagnosis.ts";
import { installationSql } from "../../../capture/postgres/install/install.ts";
import { report, warn } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { confirm, requireTerminal } from "../../prompt.ts";
import { Workspace } from "../../workspace.ts";

export async function install(
  options: GlobalOptions & { printSql?: boolean; allowPublication?: string[] },
): Promise<void> {
  // With its name left out, it would swallow --print-sql, and install for real.
  if (options.allowPublication?.some((name) => name.startsWith("--")))
    throw new UsageError("--allow-publication takes the name of a publication.");
  if (options.printSql) {
    const sql = installationSql(options.allowPublication);
    return report(options, { sql }, () => [sql]);
  }
  await using workspace = new Workspace(options);
  const database = await workspace.database();
  const warnings = await database.install(options.allowPublication);
  for (const warning of warnings) warn(sentenceOf(warning));
  const name = database.databaseName;
  report(options, { database: name, installed: true, warnings }, () => [
    `Capture is installed in database ${printable(name)}.`,
  ]);
}

export async function uninstall(options: GlobalOptions & { yes?: boolean }): Promise<void> {
  if (!options.yes) requireTerminal("uninstall");
  await using workspace = new Workspace(options);
  const { home } = workspace.settings;
  const gateway = otherGateway(home);
  if (gateway) throw new Refused(`The gateway is running as process ${gateway.pid}. Stop it, then uninstall.`);

  const database = await workspace.database();
  const name = printable(database.databaseName);
  if (!options.yes) await confirm(`Remove Belay from database ${name}? No run can be undone afterwards.`);
  await database.uninstall();
  const place = database.keeper().marks?.place;
  if (place && workspace.hasLedger) await (await workspace.ledger()).checkpoints.release(place);
  report(options, { database: database.databaseName, installed: false }, () => [
    `Nothing of Belay's is left in database ${name}.`,
    `The ledger and the backend's URL are in ${home}, which you can delete.`,
  ]);
}

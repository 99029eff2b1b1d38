import { UsageError } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import { sentenceOf } from "../../../capture/postgres/install/diagnosis.ts";
import { installationSql } from "../../../capture/postgres/install/install.ts";
import { BelayCommand, collect, databaseOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report, warn } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

async function install(
  options: GlobalOptions & { printSql?: boolean; allowPublication?: string[]; database?: string },
): Promise<void> {
  // With its name left out, it would swallow --print-sql, and install for real.
  if (options.allowPublication?.some((name) => name.startsWith("--")))
    throw new UsageError("--allow-publication takes the name of a publication.");
  if (options.printSql) {
    const sql = installationSql(options.allowPublication);
    return report(options, { sql }, () => [sql]);
  }
  await using workspace = new Workspace(options);
  const database = await workspace.database(options.database);
  const warnings = await database.install(options.allowPublication);
  for (const warning of warnings) warn(sentenceOf(warning));
  const name = database.databaseName;
  report(options, { database: name, installed: true, warnings }, () => [
    `Capture is installed in database ${printable(name)}.`,
  ]);
}

export const command = new BelayCommand("install")
  .description("install capture in the database, as `protect` does")
  .option("--print-sql", "print the SQL for review, and run nothing")
  .option("--allow-publication <name>", "install though it will publish Belay's tables; can be repeated", collect)
  .addOption(databaseOption())
  .examples("install --print-sql > belay.sql", "install")
  .runs(install);

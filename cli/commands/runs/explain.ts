import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../../../base/errors.ts";
import { createLogger } from "../../../base/log.ts";
import { flattened } from "../../../gateway/sql/explain/explanation.ts";
import { readScripts } from "../../../gateway/sql/explain/files.ts";
import { explainScripts } from "../../../gateway/sql/explain/scripts.ts";
import type { ExplainParts } from "../../../gateway/sql/explain/session.ts";
import { explainText } from "../../../gateway/sql/explain/text.ts";
import { type Ledger, openLedger } from "../../../ledger/ledger.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { BelayCommand, databaseOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { explanationLines, isRefused, scriptLines } from "../../views/explanation.ts";
import { Workspace } from "../../workspace.ts";

interface Options extends GlobalOptions {
  file?: string;
  run?: string;
  database?: string;
}

/** A machine where no gateway has run, as in CI, is left without a home. */
async function ledgerOf(workspace: Workspace): Promise<Ledger> {
  if (workspace.hasLedger) return workspace.ledger();
  const home = await mkdtemp(join(tmpdir(), "belay-explain-"));
  workspace.defer(() => rm(home, { recursive: true, force: true }));
  return workspace.closing(await openLedger(home));
}

async function partsOf(workspace: Workspace, { run: named, database: name }: Options): Promise<ExplainParts> {
  const policy = { current: loadPolicy(workspace.settings) };
  const database = await workspace.actAsGateway(name);
  const ledger = await ledgerOf(workspace);
  const id = named === "default" ? (await ledger.defaultRun()).id : (named ?? process.env.BELAY_RUN);
  const run = id === undefined ? undefined : await ledger.run(id);
  if (named !== undefined && !run) throw new UsageError(`There is no run ${named}. "belay runs" lists them.`);
  return { settings: workspace.settings, policy, database, ledger, log: createLogger("warn"), run: run?.id };
}

async function explainFile(options: Options, path: string): Promise<number> {
  const { scripts, skipped } = readScripts(path);
  await using workspace = new Workspace(options);
  const checked = await explainScripts(await partsOf(workspace, options), scripts);
  report(options, checked.map(flattened), () => scriptLines(checked, skipped));
  if (checked.some(isRefused)) return 3;
  return checked.some(({ error }) => error) ? 1 : 0;
}

async function explain(options: Options, sql: string | undefined): Promise<number | void> {
  if (options.file !== undefined && sql !== undefined) throw new UsageError("Give either SQL or --file, not both.");
  if (options.file !== undefined) return explainFile(options, options.file);
  if (!sql?.trim())
    throw new UsageError("There is no SQL to explain. Give it in quotes, or name a script with --file.");
  await using workspace = new Workspace(options);
  const explained = await explainText(await partsOf(workspace, options), sql);
  report(options, explained.map(flattened), () => [
    ...explained.flatMap(explanationLines),
    `Nothing was executed. In ${workspace.settings.gate.mode} mode a write is judged again on what it really changes, which --file rehearses.`,
  ]);
}

export const command = new BelayCommand("explain")
  .arguments("[sql]")
  .description("give the band, score, rules and verdict of SQL, and change nothing")
  .option("--file <path>", "rehearse a script or a folder of migrations, and exit 3 if a statement would be refused")
  .option("--run <id>", 'judge as this run, or as "default"; otherwise as BELAY_RUN, or as a new run')
  .addOption(databaseOption())
  .examples('explain "delete from orders where id = 42"', "explain --file prisma/migrations")
  .runs(explain);

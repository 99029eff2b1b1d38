import { Option } from "commander";
import type { OnConflict } from "../../../capture/undo-plan.ts";
import { undoWords } from "../../../recovery/undo-command.ts";
import { size } from "../../../recovery/undo-words.ts";
import { applyUndo, planUndo, type UndoOptions } from "../../../recovery/undo.ts";
import { BelayCommand, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, report, warn } from "../../output.ts";
import { confirm, progressBar, requireTerminal } from "../../prompt.ts";
import { planLines } from "../../views/undo.ts";
import { Workspace } from "../../workspace.ts";
import { conclusionLines, nextSteps, type Outcome, type Rerun } from "./conclusion.ts";
import { Decisions } from "./decide.ts";
import { printSql } from "./print-sql.ts";
import { readResolutions } from "./resolve-file.ts";
import { scopeFrom, type ScopeOptions, withScopeOptions } from "./scope-options.ts";

interface Options extends GlobalOptions, ScopeOptions {
  exact?: boolean;
  resolve?: string;
  dryRun?: boolean;
  printSql?: boolean;
  yes?: boolean;
  onConflict: OnConflict;
}

type Direction = UndoOptions["direction"];
type Runner = (step: typeof planUndo | typeof applyUndo, request: UndoOptions) => Promise<Outcome>;

function onBlocked(blocker: string): void {
  // In place of the progress bar, which is drawn again below.
  if (process.stderr.isTTY) {
    process.stderr.cursorTo(0);
    process.stderr.clearLine(0);
  }
  warn(`waiting, with nothing locked, for ${blocker}`);
}

/** Has a person decide the conflicts, read the plan and say yes. No lock is held meanwhile, so new conflicts start it over. */
async function converse(run: Runner, given: UndoOptions): Promise<{ outcome: Outcome; shown?: Outcome }> {
  const decisions = new Decisions(given.direction, given.resolutions);
  const request = { ...given, resolutions: decisions.resolutions };
  let outcome = await run(planUndo, request);
  for (;;) {
    while (outcome.blocked && outcome.actions > 0 && (await decisions.settle(outcome)))
      outcome = await run(planUndo, request);
    if (outcome.blocked || outcome.actions === 0) return { outcome };
    const shown = outcome;
    print(["", ...planLines(shown)], process.stderr);
    await confirm(`${request.direction === "undo" ? "Undo" : "Redo"} ${size(shown)}?`);
    outcome = await run(applyUndo, request);
    if (!outcome.blocked || outcome.partial) return { outcome, shown };
  }
}

const rerunOf =
  (workspace: Workspace, options: Options, request: UndoOptions): Rerun =>
  ({ dryRun = options.dryRun, resolve, ...changes } = {}) => {
    const file = resolve === null ? undefined : (options.resolve ?? resolve);
    const more = [
      ...(file === undefined ? [] : ["--resolve", file]),
      ...(options.config === undefined ? [] : ["--config", options.config]),
      ...(dryRun ? ["--dry-run"] : options.yes ? ["--yes"] : []),
      ...(options.json ? ["--json"] : []),
    ];
    return workspace.commandLine(undoWords({ ...request, ...changes }, more));
  };

async function reverse(direction: Direction, options: Options, id: string): Promise<number> {
  const { onConflict, exact, dryRun, yes } = options;
  const resolutions = options.resolve === undefined ? undefined : readResolutions(options.resolve);
  const request = { id, direction, onConflict, exact, resolutions, ...scopeFrom(options) };
  if (!dryRun && !yes && !options.printSql) requireTerminal(direction);
  await using workspace = new Workspace(options);
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  await workspace.compareStores();
  if (options.printSql) return await printSql(workspace, request, options);
  const databases = await workspace.databases();
  const database = databases.length === 1 ? databases[0]?.databaseName : undefined;

  const run: Runner = async (step, asked) => {
    using bar = progressBar();
    return await step(ledger, resources, { ...asked, onProgress: bar.update, onBlocked });
  };
  const { outcome, shown } =
    dryRun || yes ? { outcome: await run(dryRun ? planUndo : applyUndo, request) } : await converse(run, request);

  const next = nextSteps(outcome, request, rerunOf(workspace, options, request));
  // The database went on while the person read, so what was done may differ from what was shown.
  report(options, { id, direction, applied: false, ...outcome, next }, () => [
    ...planLines(outcome, shown),
    ...conclusionLines(outcome, request, next, database),
  ]);
  return outcome.blocked ? 3 : 0;
}

/** `redo` takes the same flags, but for those that select. */
export const undoOrRedo = (direction: Direction): BelayCommand =>
  withScopeOptions(new BelayCommand(direction).arguments("<id>"), { selects: direction === "undo" })
    .option("--exact", "leave no trace in stamps and logs, and fire no trigger")
    .option("--resolve <file>", 'a choice for each conflict: {"CONFLICT_ID": "keep" | "restore" | "subtract"}')
    .option("--dry-run", "show the plan and change nothing")
    .addOption(new Option("--print-sql", "print a script for psql, and change nothing").conflicts("dryRun"))
    .addOption(yesOption())
    .addOption(
      new Option("--on-conflict <choice>", "what to do with rows that were changed since")
        .choices(["abort", "skip", "overwrite"])
        .default("abort"),
    )
    .runs((options: Options, id: string) => reverse(direction, options, id));

export const command = undoOrRedo("undo")
  .description("take back a run, a manifest or one action")
  .examples(
    "undo RUN --dry-run",
    "undo RUN --since 30m --until 10m",
    "undo RUN --table product --column price --where 'id < 100'",
    "undo ACTION --yes --on-conflict skip",
  );

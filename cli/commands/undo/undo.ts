import { Option } from "commander";
import { counted, printable } from "../../../base/text.ts";
import type { ConflictKind, OnConflict } from "../../../capture/undo-plan.ts";
import { applyUndo, planUndo } from "../../../recovery/undo.ts";
import { BelayCommand, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, report, warn } from "../../output.ts";
import { confirm, progressBar, requireTerminal } from "../../prompt.ts";
import { extent, planLines, type Plan } from "../../views/undo.ts";
import { Workspace } from "../../workspace.ts";
import { readResolutions } from "./resolve-file.ts";
import { scopeFrom, type ScopeOptions, withScopeOptions } from "./scope-options.ts";

interface Options extends GlobalOptions, ScopeOptions {
  exact?: boolean;
  resolve?: string;
  dryRun?: boolean;
  yes?: boolean;
  onConflict: OnConflict;
}

type Direction = "undo" | "redo";
type Outcome = Plan & { applied?: boolean; partial?: boolean };

const size = (plan: Plan) => `${counted(plan.actions, "action")} (${extent(plan)})`;

/** Conflicts that no image can settle. */
const BEYOND_OVERWRITE = new Set<ConflictKind>([
  "unique-taken",
  "parent-gone",
  "child-gained",
  "table-lost",
  "images-gone",
  "record-lost",
  "no-inverse",
]);

function blockedAdvice(direction: Direction, { conflicts, actions }: Plan, onConflict: OnConflict): string {
  if (conflicts.some(({ kind }) => kind === "rejected")) return "Mend the cause, then try again.";
  if (actions === 0) return `It can no longer be ${direction === "undo" ? "undone" : "redone"}.`;
  const canOverwrite = onConflict === "abort" && !conflicts.some(({ kind }) => BEYOND_OVERWRITE.has(kind));
  const choices = [
    "Mend those and try again",
    ...(direction === "undo" ? ["add --on-conflict skip to leave them as they are"] : []),
    ...(canOverwrite ? ["add --on-conflict overwrite to discard the later changes"] : []),
  ];
  return `${choices.join(", or ")}.`;
}

function conclusion(direction: Direction, outcome: Outcome, { onConflict }: Options, database?: string): string {
  const standing = outcome.partial
    ? `Only part of the ${direction} was done; repeating it does the rest.`
    : "Nothing was changed.";
  if (outcome.blocked) return `${standing} ${blockedAdvice(direction, outcome, onConflict)}`;
  if (outcome.actions === 0)
    return `There is nothing to ${direction}${database ? ` in database ${printable(database)}` : ""}.`;
  if (!outcome.applied) return `This would ${direction} ${size(outcome)}. Nothing was changed.`;
  const done = `${direction === "undo" ? "Undid" : "Redid"} ${size(outcome)}`;
  if (outcome.conflictCount === 0) return `${done}.`;
  return `${done}, and skipped ${counted(outcome.conflictCount, "conflict")}. To try those again, redo it and undo it anew.`;
}

function onBlocked(blocker: string): void {
  // In place of the progress bar, which is drawn again below.
  if (process.stderr.isTTY) {
    process.stderr.cursorTo(0);
    process.stderr.clearLine(0);
  }
  warn(`waiting, with nothing locked, for ${blocker}`);
}

async function reverse(direction: Direction, options: Options, id: string): Promise<number> {
  const { onConflict, exact, dryRun, yes } = options;
  const resolutions = options.resolve === undefined ? undefined : readResolutions(options.resolve);
  const request = { id, direction, onConflict, exact, resolutions, ...scopeFrom(options) };
  if (!dryRun && !yes) requireTerminal(direction);
  await using workspace = new Workspace(options);
  const [resources, ledger] = [await workspace.resources(), await workspace.ledger()];
  await workspace.compareStores();
  const database = workspace.hasDatabase ? (await workspace.database()).databaseName : undefined;

  async function withProgress(step: typeof planUndo | typeof applyUndo): Promise<Outcome> {
    using bar = progressBar();
    return await step(ledger, resources, { ...request, onProgress: bar.update, onBlocked });
  }

  let outcome = await withProgress(yes && !dryRun ? applyUndo : planUndo);
  let alreadyShown = "";
  if (!yes && !dryRun && !outcome.blocked && outcome.actions > 0) {
    const preview = planLines(outcome);
    print(preview, process.stderr);
    alreadyShown = preview.join("\n");
    await confirm(`${direction === "undo" ? "Undo" : "Redo"} ${size(outcome)}?`);
    outcome = await withProgress(applyUndo);
  }

  report(options, { id, direction, applied: false, ...outcome }, () => {
    // The database went on while the person read, so what was done may differ from the preview.
    const lines = planLines(outcome);
    return [...(lines.join("\n") === alreadyShown ? [] : lines), conclusion(direction, outcome, options, database)];
  });
  return outcome.blocked ? 3 : 0;
}

/** `redo` takes the same flags. */
export const undoOrRedo = (direction: Direction): BelayCommand =>
  withScopeOptions(new BelayCommand(direction).arguments("<id>"), { selects: direction === "undo" })
    .option("--exact", "leave no trace in stamps and logs, and fire no trigger")
    .option("--resolve <file>", 'a choice for each conflict: {"CONFLICT_ID": "keep" | "restore" | "subtract"}')
    .option("--dry-run", "show the plan and change nothing")
    .addOption(yesOption())
    .addOption(
      new Option("--on-conflict <choice>", "what to do with rows that were changed since")
        .choices(["abort", "skip", "overwrite"])
        .default("abort"),
    )
    .runs((options: Options, id: string) => reverse(direction, options, id));

export const command = undoOrRedo("undo")
  .description("take back a run, a manifest or one action")
  .examples("undo RUN --dry-run", "undo RUN --since 30m", "undo ACTION --yes --on-conflict skip");

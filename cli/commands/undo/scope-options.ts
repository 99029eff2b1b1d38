// The flags that say which of a run's changes a command is about.
import { InvalidArgumentError, Option } from "commander";
import { UsageError } from "../../../base/errors.ts";
import type { UndoRequest } from "../../../capture/undo-plan.ts";
import { type BelayCommand, collect, sinceOption } from "../../command.ts";
import { formatTime, parseTime } from "../../time.ts";

export interface WindowOptions {
  since?: Date;
  until?: Date;
}

export interface ScopeOptions extends WindowOptions {
  table?: string[];
  column?: string[];
  where?: string;
}

/** An unset shell variable must not pass for "everything". */
function filled(value: string): string {
  if (value.trim() === "") throw new InvalidArgumentError("It is empty.");
  return value;
}

/** Commander would keep only the last, and so select more than was meant. */
function oneCondition(value: string, earlier?: string): string {
  if (earlier !== undefined) throw new InvalidArgumentError("Give one --where, and join conditions with AND or OR.");
  return filled(value);
}

const names = (value: string, earlier?: string[]) => collect(filled(value), earlier);

const windowOptions = (): Option[] => [
  sinceOption("only the actions from this time on"),
  new Option("--until <time>", "only the actions up to this time").argParser(parseTime),
];

const selectionOptions = (): Option[] => [
  new Option("--table <name>", "only this table, bucket or project; can be repeated").argParser(names),
  new Option("--column <name>", "only this column; can be repeated").argParser(names),
  new Option("--where <sql>", "with one --table: only rows that met this before or after the change").argParser(
    oneCondition,
  ),
];

/** A command that cannot select still takes those flags, unlisted, so that it can say why not. */
export function withScopeOptions(command: BelayCommand, { selects = true } = {}): BelayCommand {
  for (const option of windowOptions()) command.addOption(option);
  for (const option of selectionOptions()) command.addOption(option.hideHelp(!selects));
  return command;
}

export function scopeFrom(options: ScopeOptions): Pick<UndoRequest, "since" | "until" | "selection"> {
  const { since, until, column: columns, where } = options;
  const tables = options.table && [...new Set(options.table)];
  if (since && until && since > until) {
    const [start, end] = [since, until].map((time) => formatTime(time.toISOString()));
    throw new UsageError(`--since (${start}) is later than --until (${end}). Give the earlier time to --since.`);
  }
  if (where !== undefined && tables?.length !== 1)
    throw new UsageError("--where is a condition on the rows of one table. Give exactly one --table with it.");
  return { since, until, selection: tables || columns ? { tables, columns, where } : undefined };
}

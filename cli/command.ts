import { Command, Option } from "commander";
import { parseTime } from "./time.ts";

/** Gets the command's options, the global ones included, and then its arguments. Returns an exit status unless that is 0. */
type Handler = (options: never, ...operands: never[]) => Promise<number | void>;

/** Commander's command, with examples at the end of its help. It throws where Commander's would exit. */
export class BelayCommand extends Command {
  declare readonly commands: readonly BelayCommand[];
  #examples: string[] | undefined;

  constructor(name?: string) {
    super(name);
    this.configureHelp({ showGlobalOptions: true }).exitOverride();
    this.addHelpText("after", () => {
      const examples = this.#examples ?? this.commands.flatMap((child) => child.#examples?.[0] ?? []);
      return examples.length > 0 ? ["", "Examples:", ...examples.map((words) => `  belay ${words}`)].join("\n") : "";
    });
  }

  override createCommand(name?: string): BelayCommand {
    return new BelayCommand(name);
  }

  /** A command without any shows the first example of each subcommand. */
  examples(...examples: string[]): this {
    this.#examples = examples;
    return this;
  }

  runs(handler: Handler): this {
    return this.action(async () => {
      process.exitCode =
        (await Reflect.apply(handler, undefined, [this.optsWithGlobals(), ...this.processedArgs])) ?? 0;
    });
  }
}

/** Parses an option that can be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const sinceOption = (what: string): Option =>
  new Option("--since <time>", `${what}: 10m, 14:30, 2030-01-31T14:30`).argParser(parseTime);

export const yesOption = (): Option => new Option("-y, --yes", "do not ask first");

export const databaseOption = (): Option =>
  new Option("--database <name>", "the NAME of a BELAY_DATABASE_<NAME>_URL, instead of the main database");

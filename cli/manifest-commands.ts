import { type Command, InvalidArgumentError } from "commander";
import { lazily } from "./lazily.ts";
import { collect } from "./repeated-option.ts";

function once(value: string, earlier?: string): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError("It is given twice. List several effects in a manifest file.");
}

export function addManifestCommands(program: Command): void {
  program
    .command("prepare [file]")
    .description("prove a destructive effect, or a JSON manifest of several, without executing it")
    .option("--delete <path>", "delete a file or a folder; can be repeated", collect)
    .option("--sql <sql>", "run this in the protected database, or in the one that --sqlite names", once)
    .option("--sqlite <file>", "the SQLite database for --sql", once)
    .option("--git-reset <commit>", "git reset --hard, in the working tree that holds this folder", once)
    .option("--delete-object <url>", "delete s3://BUCKET/KEY; can be repeated", collect)
    .option("--drop-database <name>", "drop a database, after a dump and a restore drill", once)
    .option("--run <id>", "as an operator: the run to record it in, instead of a new one")
    .action(lazily(() => import("./commands/manifests/prepare.ts"), "prepare"));

  program
    .command("commit <id>")
    .description("execute what was prepared and approved, or settle a commit that was interrupted")
    .action(lazily(() => import("./commands/manifests/commit.ts"), "commit"));

  program
    .command("manifests [id]")
    .description("list what has been prepared, or show one manifest")
    .action(lazily(() => import("./commands/manifests/commit.ts"), "manifests"));
}

import type { Command } from "commander";
import { lazily } from "./lazily.ts";
import { collect } from "./repeated-option.ts";

export function addFenceCommands(program: Command): void {
  program
    .command("backup <file>")
    .description("write the ledger and the home's images to an archive, without any credential")
    .action(lazily(() => import("./commands/recovery/backup.ts"), "backup"));
  program
    .command("restore <file>")
    .description("put an archive's ledger back, and raise the fence")
    .option("-y, --yes", "do not ask first")
    .action(lazily(() => import("./commands/recovery/restore.ts"), "restore"));
  const fence = program.command("fence").description("see or clear the fence that stops writes after a restore");
  fence
    .command("status")
    .description("say whether there is a fence, and what is unsettled; this only reads")
    .action(lazily(() => import("./commands/recovery/fence.ts"), "status"));
  fence
    .command("reconcile")
    .description("show the plan that clears the fence, then sign it and carry it out")
    .option("--applied <id=evidence>", "a possibly-sent action took effect; can be repeated", collect)
    .option("--not-applied <id=evidence>", "it did not; can be repeated", collect)
    .option("--defer <id>", "leave it paused until a later reconcile; can be repeated", collect)
    .option("--quarantine <store>", "go on without what that store has lost; can be repeated", collect)
    .option("--rebuild <store>", "fill files, dumps or identity from --archive; can be repeated", collect)
    .option("--archive <file>", "a backup of this installation")
    .option("--dry-run", "show the plan and its fingerprint, and sign nothing")
    .option("--proof <prefix>", "the first 12 characters of the fingerprint, instead of being asked")
    .action(lazily(() => import("./commands/recovery/fence.ts"), "reconcile"));
}

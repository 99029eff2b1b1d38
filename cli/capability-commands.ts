import type { Command } from "commander";
import { lazily } from "./lazily.ts";
import { collect } from "./repeated-option.ts";

export function addCapabilityCommands(program: Command): void {
  program
    .command("grant <name>")
    .description("sign a standing grant of a capability")
    .option("--run <id>", "the run that gets it")
    .option("--role <role>", "every run that was started with this role")
    .option("--scope <glob>", "what it may be used on; can be repeated", collect)
    .option("--uses <count>", "how often each run may use it")
    .option("--for <duration>", "how long it lasts", "5m")
    .action(lazily(() => import("./commands/capabilities/grant.ts"), "grant"));

  const grants = program
    .command("grants")
    .description("list the grants that are in force")
    .allowExcessArguments(false)
    .action(lazily(() => import("./commands/capabilities/grants.ts"), "list"));
  grants
    .command("requests")
    .description("list the grants that runs have asked for, each with its command")
    .action(lazily(() => import("./commands/capabilities/grants.ts"), "requests"));
  grants
    .command("revoke <id>")
    .description("withdraw a grant and its tokens")
    .action(lazily(() => import("./commands/capabilities/grants.ts"), "revoke"));

  program
    .command("token <name> [context...]")
    .description("as a run: obtain a single-use token under a grant")
    .action(lazily(() => import("./commands/capabilities/exec.ts"), "token"));

  program
    .command("exec <name> <command...>")
    .description("as a run: have the gateway run a command under a capability, with its secret")
    .usage("<name> -- <command...>")
    .action(lazily(() => import("./commands/capabilities/exec.ts"), "exec"));

  program
    .command("cancel [id]")
    .description("cancel a command that `exec` is about to start; without an id, all of them")
    .action(lazily(() => import("./commands/capabilities/grants.ts"), "cancel"));
}

export function addLedgerCommands(program: Command): void {
  const ledger = program.command("ledger").description("check or export the record of what happened");
  ledger
    .command("verify")
    .description("look for entries and actions that were edited or removed")
    .option("--head <hash>", "a head that was printed earlier, which the chain must still hold")
    .action(lazily(() => import("./commands/recovery/ledger.ts"), "verify"));
  ledger
    .command("export")
    .description("write every entry as JSON Lines")
    .action(lazily(() => import("./commands/recovery/ledger.ts"), "exportEntries"));
  ledger
    .command("anchor")
    .description("accept the ledger's present end, after a restore or the loss of its anchor")
    .action(lazily(() => import("./commands/recovery/ledger.ts"), "anchor"));
  ledger
    .command("migrate")
    .description("move this home's ledger from SQLite to the Postgres database in BELAY_LEDGER_URL")
    .action(lazily(() => import("./commands/recovery/ledger.ts"), "migrate"));
}

import { type Command, InvalidArgumentError } from "commander";
import { parseDuration } from "../base/quantities.ts";
import { lazily } from "./lazily.ts";

const LONGEST_LIFETIME_MS = 86_400_000;

function parseLifetime(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds && milliseconds <= LONGEST_LIFETIME_MS) return milliseconds;
  throw new InvalidArgumentError("Give a duration of up to a day, such as 90s, 5m or 1h.");
}

export function addApprovalCommands(program: Command): void {
  program
    .command("approvals")
    .description("list the actions that are held for approval")
    .option("--all", "also those that are approved, and wait for the agent's retry")
    .action(lazily(() => import("./commands/approvals/approvals.ts"), "approvals"));
  program
    .command("approve <id>")
    .description("show a held action, and sign for it; this executes nothing")
    .option("--proof <prefix>", "the first 12 characters of its digest, instead of being asked")
    .option("--for <duration>", "how long the signature is good (default: 5m)", parseLifetime)
    .action(lazily(() => import("./commands/approvals/approve.ts"), "approve"));
  program
    .command("deny <id>")
    .description("turn down a held action, even one that is approved but not yet retried")
    .action(lazily(() => import("./commands/approvals/approvals.ts"), "deny"));
  program
    .command("freeze")
    .description("refuse every agent's writes")
    .option("--reason <text>", "what agents are told")
    .action(lazily(() => import("./commands/approvals/freeze.ts"), "freeze"));
  program
    .command("thaw")
    .description("lift the freeze; it takes a signature once an approver is enrolled")
    .action(lazily(() => import("./commands/approvals/thaw.ts"), "thaw"));
}

export function addKeyCommands(program: Command): void {
  program
    .command("keygen")
    .description("make an approver's key; the first one enrols itself")
    .option("--name <name>", "whose it is (default: your login name)")
    .option("--no-passphrase", "store it unencrypted")
    .action(lazily(() => import("./commands/approvals/keys.ts"), "keygen"));
  const keys = program.command("keys").description("list, enrol, remove or rotate approvers' keys");
  keys
    .command("list")
    .description("list the enrolled keys")
    .action(lazily(() => import("./commands/approvals/keys.ts"), "list"));
  keys
    .command("add [key]")
    .description("sign for another's public key, given as text or by its key file; without one, enrol your own first")
    .option("--name <name>", "whose it is")
    .action(lazily(() => import("./commands/approvals/keys.ts"), "add"));
  keys
    .command("remove <id>")
    .description("remove a key, which also ends what it has signed")
    .action(lazily(() => import("./commands/approvals/keys.ts"), "remove"));
  keys
    .command("rotate")
    .description("replace your key with a new one")
    .option("--no-passphrase", "store the new key unencrypted")
    .action(lazily(() => import("./commands/approvals/keys.ts"), "rotate"));
}

import { Argument, type Command } from "commander";
import { lazily } from "../lazily.ts";
import type { GlobalOptions } from "../global-options.ts";

const HOST_NAMES = ["claude", "codex", "cursor", "gemini"] as const;
const host = () => new Argument("<host>").choices(HOST_NAMES);

export function addHookCommands(program: Command): void {
  const hook = program.command("hook").description("gate and save what an agent's shell and file tools do");
  for (const name of HOST_NAMES) {
    hook
      .command(name)
      .description(`answer one event of ${name}, read from standard input`)
      .action(async () => (await import("./run.ts")).runHook(name, program.opts<GlobalOptions>().config));
  }
  hook
    .command("install")
    .description("add the hook to the host's settings")
    .addArgument(host())
    .option("--project", "this folder's settings instead of the user's")
    .option("--remove", "take it out again, as `hook uninstall` does")
    .action(lazily(() => import("./install.ts"), "install"));
  hook
    .command("uninstall")
    .description("take the hook out of the host's settings")
    .addArgument(host())
    .option("--project", "this folder's settings instead of the user's")
    .action(lazily(() => import("./install.ts"), "uninstall"));
}

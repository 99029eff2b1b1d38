import { Argument } from "commander";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { HOST_NAMES } from "../../hook/hosts/index.ts";
import { install, uninstall } from "../../hook/install.ts";

const host = () => new Argument("<host>").choices(HOST_NAMES);

export const command = new BelayCommand("hook").description("gate and save what an agent's shell and file tools do");
// As a host runs them, these are answered by main.ts, before any command is loaded.
for (const name of HOST_NAMES) {
  command
    .command(name)
    .description(`answer one event of ${name}, read from standard input`)
    .examples(`hook ${name} < event.json`)
    .runs(async ({ config }: GlobalOptions) => (await import("../../hook/run.ts")).runHook(name, config));
}
command
  .command("install")
  .description("add the hook to the host's settings")
  .addArgument(host())
  .option("--project", "this folder's settings instead of the user's")
  .option("--remove", "take it out again, as `hook uninstall` does")
  .examples("hook install claude", "hook install cursor --project")
  .runs(install);
command
  .command("uninstall")
  .description("take the hook out of the host's settings")
  .addArgument(host())
  .option("--project", "this folder's settings instead of the user's")
  .examples("hook uninstall claude")
  .runs(uninstall);

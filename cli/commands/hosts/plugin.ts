import { Argument } from "commander";
import { introduce } from "../../agent-tools/caller.ts";
import type { PluginHost } from "../../agent-tools/plugin-files.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";

const host = () => new Argument("<host>").choices(["claude", "codex"]);

/** `introduce` is a hook, which runs before each tool call, so it does not wait for the installer to load. */
const installer = (verb: "install" | "uninstall") => async (options: GlobalOptions, name: PluginHost) =>
  (await import("../../agent-tools/install.ts"))[verb](options, name);

export const command = new BelayCommand("plugin").description(
  "give an agent's host the hook, Belay's tools and a skill",
);
command
  .command("install")
  .description("install or update the plugin, through the host's own command")
  .addArgument(host())
  .examples("plugin install claude")
  .runs(installer("install"));
command
  .command("uninstall")
  .description("remove the plugin")
  .addArgument(host())
  .examples("plugin uninstall codex")
  .runs(installer("uninstall"));
command.command("introduce", { hidden: true }).addArgument(host()).runs(introduce);

import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { Failure, messageOf } from "../../base/errors.ts";
import { printable } from "../../base/text.ts";
import { Variables } from "../../base/variables.ts";
import { HOSTS } from "../hook/hosts/index.ts";
import { SettingsFile } from "../hook/settings-file.ts";
import { installation } from "../../gateway/shell/installation.ts";
import { failsClosed } from "../hook/settings.ts";
import { report } from "../output.ts";
import type { GlobalOptions } from "../global-options.ts";
import { hostFolder, PLUGIN_ID, type PluginHost, writeMarketplace } from "./plugin-files.ts";

/** Claude Code's `install` leaves an installed plugin as it is. */
const VERBS = {
  claude: { add: ["install", "update"], remove: "uninstall" },
  codex: { add: ["add"], remove: "remove" },
};

/** Not in Belay's home, which the sandbox hides. */
const marketplaceOf = (host: PluginHost) => join(hostFolder(host), "belay-marketplace");

/** The host's records of its plugins are its own affair, so its own command changes them. */
function hostPlugin(host: PluginHost, ...words: string[]): void {
  const { error, status, stdout, stderr } = spawnSync(host, ["plugin", ...words], { encoding: "utf8" });
  if (error) throw new Failure(`Cannot run ${host}: ${messageOf(error)}. Install it, or add it to PATH.`);
  if (status !== 0) throw new Failure(`"${host} plugin ${words.join(" ")}" failed: ${`${stderr}${stdout}`.trim()}`);
}

export async function install(options: GlobalOptions, host: PluginHost): Promise<void> {
  const { config } = options;
  const { advice } = HOSTS[host].settings;
  const folder = marketplaceOf(host);
  writeMarketplace(folder, host, {
    // By full paths, since an editor that was started from the desktop has another PATH.
    words: [process.execPath, join(installation(), "cli/main.js")],
    config: config && resolve(config),
    failClosed: failsClosed(new Variables(process.env, config)),
  });
  hostPlugin(host, "marketplace", "add", folder);
  for (const verb of VERBS[host].add) hostPlugin(host, verb, PLUGIN_ID);

  // With two hooks, one would spend an approval and the other would hold the call again.
  const settings = new SettingsFile(HOSTS[host].settings.file(process.env));
  settings.remove();
  const replacedHook = settings.save();
  report(options, { host, marketplace: folder, installed: true, replacedHook }, () => [
    `Installed the hook, the tools and the skill in ${host}. They apply to new sessions.`,
    ...(replacedHook ? [`The plugin's hook replaces the one in ${printable(settings.file)}.`] : []),
    ...(advice ? [advice] : []),
  ]);
}

export async function uninstall(options: GlobalOptions, host: PluginHost): Promise<void> {
  hostPlugin(host, VERBS[host].remove, PLUGIN_ID);
  hostPlugin(host, "marketplace", "remove", "belay");
  rmSync(marketplaceOf(host), { recursive: true, force: true });
  report(options, { host, installed: false }, () => [`Removed the plugin from ${host}, and with it the hook.`]);
}

import { join, resolve } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { printable, shellWord } from "../../base/text.ts";
import { Variables } from "../../base/variables.ts";
import { report } from "../output.ts";
import type { GlobalOptions } from "../global-options.ts";
import { HOST_NAMES, HOSTS, type HostName } from "./hosts/index.ts";
import { SettingsFile } from "./settings-file.ts";
import { installation } from "../../gateway/shell/installation.ts";
import { failsClosed } from "./settings.ts";

interface InstallOptions extends GlobalOptions {
  project?: boolean;
  remove?: boolean;
}

/** By full paths, since an editor that was started from the desktop has another PATH. */
function hookCommand(host: HostName, config: string | undefined): string {
  const words = [process.execPath, join(installation(), "cli/main.js"), "hook", host];
  return [...words, ...(config ? ["--config", resolve(config)] : [])].map(shellWord).join(" ");
}

const fileOf = (host: HostName, project?: boolean) =>
  HOSTS[host].settings.file(process.env, project ? process.cwd() : undefined);

export async function uninstall(options: InstallOptions, host: HostName): Promise<void> {
  const settings = new SettingsFile(fileOf(host, options.project));
  settings.remove();
  const [changed, file] = [settings.save(), printable(settings.file)];
  report(options, { host, file: settings.file, installed: false, changed }, () => [
    changed ? `Removed the hook from ${file}.` : `There is no hook of Belay's in ${file}.`,
  ]);
}

export function addHook(options: InstallOptions, host: HostName) {
  const { preamble, advice } = HOSTS[host].settings;
  const strict = failsClosed(new Variables(process.env, options.config));
  const settings = new SettingsFile(fileOf(host, options.project));
  settings.install(HOSTS[host].settings.entries(hookCommand(host, options.config), strict), preamble);
  const [changed, file] = [settings.save(), printable(settings.file)];
  const lines = changed
    ? [`Installed the hook in ${file}. It applies to new sessions.`, ...(advice ? [advice] : [])]
    : [`The hook is already in ${file}.`];
  return { result: { host, file: settings.file, installed: true, changed }, lines };
}

export async function install(options: InstallOptions, host: HostName): Promise<void> {
  if (options.remove) return uninstall(options, host);
  const { result, lines } = addHook(options, host);
  report(options, result, () => lines);
}

/** For `doctor`: the hosts that run the hook for this user or in this folder. */
export function hookFinding(byPlugin: string[] = []) {
  const [hooked, faults]: [string[], string[]] = [[...byPlugin], []];
  for (const host of HOST_NAMES) {
    for (const file of new Set([fileOf(host), fileOf(host, true)])) {
      try {
        const settings = new SettingsFile(file);
        const missing = Object.keys(HOSTS[host].settings.entries("", false)).filter(
          (event) => !settings.hooked.includes(event),
        );
        if (settings.hooked.length === 0) continue;
        hooked.push(`${host} (${file})`);
        if (missing.length > 0) faults.push(`${file} lacks the events ${missing.join(", ")}.`);
        if (settings.value.disableAllHooks === true) faults.push(`${file} sets disableAllHooks.`);
      } catch (error) {
        faults.push(messageOf(error));
      }
    }
  }
  const state =
    hooked.length > 0 ? `Hooked: ${hooked.join(", ")}.` : "No host is hooked, so no command is gated or saved.";
  const mend = hooked.length === 0 || faults.length > 0 ? `belay hook install ${HOST_NAMES.join("|")}` : undefined;
  return { check: "hooks", ok: faults.length === 0, message: [state, ...faults].join(" "), mend };
}

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { Variables } from "../../base/variables.ts";
import { realPath } from "../../gateway/shell/paths.ts";
import type { ProtectOptions } from "../protect/settings.ts";
import { type HostRule, parseHostRule } from "../../sandbox/destinations.ts";

export interface SandboxSettings {
  root: string;
  hosts: HostRule[];
  writable: string[];
  hidden: string[];
  variables: Variables;
  config?: string;
}

export interface SandboxOptions {
  allowHost?: string[];
  writable?: string[];
  hide?: string[];
}

const items = (text = "") => text.split(",").flatMap((item) => item.trim() || []);

/** A flag adds to its setting. Undefined without --sandbox. */
export function sandboxSettings(options: ProtectOptions & SandboxOptions, wraps: boolean): SandboxSettings | undefined {
  const { sandbox, allowHost = [], writable = [], hide = [], config } = options;
  if (!sandbox && allowHost.length + writable.length + hide.length > 0)
    throw new UsageError("--allow-host, --writable and --hide need --sandbox.");
  if (!sandbox) return undefined;
  if (!wraps) throw new UsageError("--sandbox needs a command: belay protect --sandbox -- COMMAND");

  const variables = new Variables(process.env, config);
  const placed = (folder: string) => (path: string) =>
    resolve(
      folder,
      path.replace(/^~(?=\/|$)/, () => homedir()),
    );
  const paths = (name: string, flagged: string[]) => {
    const { value, folder = "." } = variables.setting(name) ?? {};
    return [...items(value).map(placed(folder)), ...flagged.map(placed("."))];
  };
  const opened = paths("SANDBOX_WRITABLE", writable);
  const missing = opened.find((path) => !existsSync(path));
  if (missing)
    throw new UsageError(`${missing} is to be writable in the sandbox, but does not exist. Create it first.`);
  return {
    root: realPath(process.cwd()),
    hosts: [variables.setting("SANDBOX_HOSTS")?.value, ...allowHost].flatMap(items).map(parseHostRule),
    writable: opened.map(realPath),
    hidden: paths("SANDBOX_HIDDEN", hide),
    variables,
    config,
  };
}

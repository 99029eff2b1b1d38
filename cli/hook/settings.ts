import { join, resolve } from "node:path";
import { messageOf, UsageError } from "../../base/errors.ts";
import { MODES } from "../../base/gate-settings.ts";
import { readGatewayRecord } from "../../base/home.ts";
import { configFolder, keyFileIn } from "../../base/key-file.ts";
import { parseDuration } from "../../base/quantities.ts";
import { homeOf } from "../../base/settings.ts";
import type { Variables } from "../../base/variables.ts";
import { installation } from "../../gateway/shell/installation.ts";
import { realPath } from "../../gateway/shell/paths.ts";
import { SHELL_GATES } from "../../gateway/shell/request.ts";

/** Below the 30 seconds that a hook set up by hand is often given. */
const DEADLINE_MS = 25_000;

/** Named one by one, since a home may be a folder that holds other things too, even the project. */
const IN_HOME = [
  "gateway.json",
  "ledger.sqlite",
  "ledger.sqlite-wal",
  "files/images.sqlite",
  "files/images.sqlite-wal",
  "dumps",
];

export type HookSettings = ReturnType<typeof hookSettings>;

/** A comma inside brackets, as in `a{1,3}`, or after a backslash belongs to its pattern. */
function allowList(variables: Variables): RegExp[] {
  const { label, value = "" } = variables.setting("SHELL_ALLOW") ?? {};
  const patterns = value.match(/(?:\\.|\[[^\]]*\]|\{[^{}]*\}|\([^()]*\)|[^,])+/gs) ?? [];
  try {
    return patterns.flatMap((pattern) => (pattern.trim() ? new RegExp(pattern.trimStart()) : []));
  } catch (error) {
    throw new UsageError(`${label} must be regular expressions with commas between: ${messageOf(error)}`);
  }
}

/** What the hook needs before it knows whether the ledger has a part in the call. */
export function hookSettings(variables: Variables, config?: string) {
  const home = homeOf(variables);
  const remembered = readGatewayRecord(home)?.settings;
  const sandbox = variables.setting("SANDBOX_ROOT")?.value;
  const url = variables.setting("GATEWAY_URL")?.value;
  const login = url && URL.parse(url)?.username;
  const run = (sandbox && login) || (variables.setting("RUN")?.value ?? (login || undefined));
  const policyFile = variables.path("POLICY_FILE") ?? remembered?.policyFile;
  const capabilitiesFile = variables.path("CAPABILITIES_FILE") ?? remembered?.capabilitiesFile;
  const machinesFile = variables.path("MACHINES_FILE") ?? remembered?.machinesFile;
  const toolsFile = variables.path("TOOLS_FILE") ?? remembered?.toolsFile;
  const real = (files: (string | undefined)[]) => files.flatMap((file) => (file ? realPath(file) : []));
  const secretPaths = real([
    home,
    ...IN_HOME.map((name) => join(home, name)),
    configFolder(),
    keyFileIn(variables),
    variables.path("TLS_KEY"),
    config && resolve(config),
  ]);
  return {
    home,
    config,
    sandbox,
    run,
    /** Only if its credentials are the run's. */
    gateway: login && login === run ? url : undefined,
    policyFile,
    shellGate: variables.choice("SHELL_GATE", SHELL_GATES) ?? "ask",
    allow: allowList(variables),
    deadlineMs:
      variables.parsed("HOOK_TIMEOUT", "a duration such as 25s, up to 1h", (text) => {
        const deadlineMs = parseDuration(text);
        return deadlineMs && deadlineMs <= 3600e3 ? deadlineMs : undefined;
      }) ?? DEADLINE_MS,
    secretPaths,
    ownPaths: [...secretPaths, ...real([policyFile, capabilitiesFile, toolsFile, machinesFile]), installation()],
  };
}

/** Whether a hook that fails must stop the call. It has to answer even where the settings are what is broken. */
export function failsClosed(variables: Variables): boolean {
  const said = (name: string) => variables.setting(name)?.value.toLowerCase();
  if (said("SHELL_GATE") === "off") return false;
  // A misspelt choice may have been meant as the strict one.
  if ((said("SHELL_GATE") ?? "ask") !== "ask") return true;
  if (said("GATE")) return !MODES.some((mode) => mode !== "guarantee" && mode === said("GATE"));
  try {
    return readGatewayRecord(homeOf(variables))?.settings.gate.mode === "guarantee";
  } catch {
    return false;
  }
}

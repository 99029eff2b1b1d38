import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { hash } from "node:crypto";
import { shellWord } from "../../base/text.ts";
import { HOSTS } from "../hook/hosts/index.ts";
import { inPackage } from "./package.ts";

export const PLUGIN_HOSTS = ["claude", "codex"] as const;
export type PluginHost = (typeof PLUGIN_HOSTS)[number];
export const PLUGIN_ID = "belay@belay";

/** How the plugin starts Belay. */
export interface Launch {
  words: string[];
  config?: string;
  failClosed?: boolean;
}

const OWN_TOOLS = "^mcp__(plugin_belay_)?belay__.*";
/** A prepare may dump and restore a database. */
const TOOL_TIMEOUT_S = 3600;

const SETTINGS = `RUN GATEWAY_URL SANDBOX_ROOT HOME BACKEND_URL ADMIN_URL LEDGER_URL
  BACKEND_PASSWORD_COMMAND ADMIN_PASSWORD_COMMAND LEDGER_PASSWORD_COMMAND GATE GATE_FLOOR
  GATE_GUARANTEE_UNPROVABLE POLICY_FILE GUARD_DEFAULTS CAPABILITIES_FILE TOOLS_FILE NOTIFY_URL NOTIFY_SECRET PUBLIC_URL
  RETENTION
  MAX_IMAGE_BYTES S3_ENDPOINT S3_REGION S3_ACCESS_KEY_ID S3_SECRET_ACCESS_KEY S3_VAULT`.split(/\s+/);

/** Codex gives a server only the variables that it names. */
const FORWARDED = [
  ...SETTINGS.flatMap((name) => [`BELAY_${name}`, `GMONK_${name}`]),
  "XDG_STATE_HOME",
  "XDG_CONFIG_HOME",
  "NODE_EXTRA_CA_CERTS",
  "PG_BIN",
];

export const hostFolder = (host: PluginHost, project?: string): string =>
  dirname(HOSTS[host].settings.file(process.env, project));

/** The files of the plugin that name a command, by their path in it. */
export function launchFiles(host: PluginHost, { words, config, failClosed = false }: Launch) {
  const line = (...rest: string[]) => [...words, ...rest, ...(config ? ["--config", config] : [])];
  const shellLine = (...rest: string[]) =>
    line(...rest)
      .map(shellWord)
      .join(" ");
  const entries = HOSTS[host].settings.entries(shellLine("hook", host), failClosed);
  const introduction = {
    matcher: OWN_TOOLS,
    hooks: [{ type: "command", command: shellLine("plugin", "introduce", host) }],
  };
  const hooks = Object.entries(entries).map(([event, entry]) => [
    event,
    event === "PreToolUse" ? [entry, introduction] : [entry],
  ]);
  const [command, ...args] = line("mcp", "serve");
  const belay = { command, args, ...(host === "codex" && { env_vars: FORWARDED, tool_timeout_sec: TOOL_TIMEOUT_S }) };
  return {
    [`${host}/hooks.json`]: { hooks: Object.fromEntries(hooks) },
    [`${host}/mcp.json`]: { mcpServers: { belay } },
  };
}

/** A copy of the shipped marketplace that starts Belay in the given way. */
export function writeMarketplace(folder: string, host: PluginHost, launch: Launch): void {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  cpSync(inPackage("plugins"), folder, { recursive: true });
  const [files, manifestFile] = [launchFiles(host, launch), `.${host}-plugin/plugin.json`];
  const manifest = JSON.parse(readFileSync(join(folder, "belay", manifestFile), "utf8"));
  // A host keeps a copy for each version, and would go on using old paths.
  manifest.version += `-h${hash("sha256", JSON.stringify(files)).slice(0, 8)}`;
  for (const [file, content] of Object.entries({ ...files, [manifestFile]: manifest }))
    writeFileSync(join(folder, "belay", file), `${JSON.stringify(content, null, 2)}\n`);
}

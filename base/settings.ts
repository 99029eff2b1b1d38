import { createSecureContext } from "node:tls";
import envPaths from "env-paths";
import { parseBackendUrl } from "./backend.ts";
import { consoleUrlFrom } from "./console-link.ts";
import {
  configuredDatabases,
  databaseSettingsIn,
  type DatabaseSettings,
  MAIN_DATABASE,
  urlSettingOf,
} from "./database-settings.ts";
import { messageOf, UsageError } from "./errors.ts";
import { FLOORS, MODES, UNPROVABLE_VERDICTS, type GateSettings } from "./gate-settings.ts";
import { type Limits, LIMITS, limitsFrom } from "./limits.ts";
import { splitPasswordCommand, withPasswordCommand } from "./postgres-url.ts";
import { parseDuration, parseSize } from "./quantities.ts";
import { s3SettingsFrom, type S3Settings } from "./s3-settings.ts";
import { readTextFile } from "./text-file.ts";
import { Variables, type Environment, type Variable } from "./variables.ts";

export interface Settings extends DatabaseSettings {
  home: string;
  /** The Postgres database of a ledger that several gateways share. */
  ledgerUrl?: string;
  /** Set when the object gateway is on. */
  s3?: S3Settings;
  gate: GateSettings;
  policyFile?: string;
  guardDefaults: boolean;
  /** Globs of the databases that agents may create, use and drop uncaptured. */
  scratchDatabases?: string[];
  capabilitiesFile?: string;
  /** Declares the tools of MCP servers. */
  toolsFile?: string;
  /** The administrator's registry of recovery machines. */
  machinesFile?: string;
  /** The pause in which a person can cancel a privileged command. */
  execDelayMs: number;
  retentionMs: number;
  /** The pause between the monitor's rounds. */
  monitorMs: number;
  maxImageBytes: number;
  notifyUrl?: string;
  notifySecret?: string;
  /** The console's page, as people reach it. It ends in a slash. */
  consoleUrl?: string;
  /** How long a held autocommit statement stays pending. 0 refuses it at once. */
  holdWaitMs: number;
  limits: Limits;
  host: string;
  /** 0 asks for any free port. */
  sqlPort: number;
  s3Port: number;
  httpPort: number;
  tls?: { cert: Buffer; key: Buffer };
}

/** What applies where no variable is set. */
export type Defaults = Omit<Settings, "home" | "tls">;

export const DEFAULTS: Defaults = {
  gate: { mode: "advise", floor: "manual", unprovable: "hold" },
  guardDefaults: true,
  execDelayMs: 5e3,
  retentionMs: 7 * 86_400e3,
  monitorMs: 30e3,
  maxImageBytes: 10 * 2 ** 30,
  holdWaitMs: 0,
  limits: LIMITS,
  host: "127.0.0.1",
  sqlPort: 7432,
  s3Port: 7900,
  httpPort: 7480,
};

export function postgresUrl(variable: Variable | undefined): string | undefined {
  if (!variable) return undefined;
  // A URL may come from a project's files, and must not be able to run anything.
  if (parseBackendUrl(variable.value, variable.label).passwordCommand !== undefined)
    throw new UsageError(`${variable.label} cannot name a command. Set BELAY_BACKEND_PASSWORD_COMMAND or its like.`);
  return variable.value;
}

type Logins = Pick<Settings, "backendUrl" | "adminUrl" | "ledgerUrl" | "databases">;

const bareOf = (url: string | undefined): string | undefined => url && splitPasswordCommand(url).bare;

const RUN_LOGIN = /^\w+:\/\/run_[\da-f]{16}:/;

/** The URLs, each with its password command. A command that was remembered holds for its own URL alone. */
export function loginsFrom(variables: Variables, defaults: Logins, givenBackendUrl?: string): Logins {
  function login(name: string, url: string | undefined, ...known: (string | undefined)[]): string | undefined {
    const bare = bareOf(url);
    const command = variables.setting(`${name}_PASSWORD_COMMAND`)?.value;
    if (bare === undefined) return undefined;
    if (command !== undefined) return withPasswordCommand(bare, command);
    return known.find((other) => bareOf(other) === bare && other !== bare) ?? bare;
  }
  function given(name: string, usual?: string): string | undefined {
    const variable = variables.setting(`${name}_URL`);
    // A settings file may refer to DATABASE_URL, which "run start" points at the gateway.
    if (!variable || !RUN_LOGIN.test(variable.value)) return postgresUrl(variable);
    if (usual !== undefined) return undefined;
    throw new UsageError(
      `${variable.label} holds a run's URL, not the database's. Use a terminal without the run's variables.`,
    );
  }
  function pair(backend: string, admin: string, usual: DatabaseSettings = {}, url = given(backend, usual.backendUrl)) {
    const backendUrl = login(backend, url ?? usual.backendUrl, usual.backendUrl);
    // An admin URL that was remembered for one backend must not be used for another.
    const isUsual = bareOf(backendUrl) === bareOf(usual.backendUrl) && usual.adminUrl !== usual.backendUrl;
    const usualAdminUrl = isUsual ? usual.adminUrl : undefined;
    return {
      backendUrl,
      adminUrl: login(admin, given(admin, usual.adminUrl) ?? usualAdminUrl ?? backendUrl, usualAdminUrl, backendUrl),
    };
  }
  const named = databaseSettingsIn(variables.given()).map(({ database }) => database);
  const names = new Set([...Object.keys(defaults.databases ?? {}), ...named]);
  const further = [...names].toSorted().map((name) => {
    const setting = `DATABASE_${name.toUpperCase()}`;
    if (name === MAIN_DATABASE)
      throw new UsageError(`The name ${setting} is that of BELAY_BACKEND_URL. Choose another.`);
    const { backendUrl, adminUrl } = pair(setting, `${setting}_ADMIN`, defaults.databases?.[name]);
    if (!backendUrl || !adminUrl) throw new UsageError(`Database ${name} has no URL. Set ${urlSettingOf(name)}.`);
    return [name, { backendUrl, adminUrl }] as const;
  });
  const logins = {
    ...pair("BACKEND", "ADMIN", defaults, givenBackendUrl),
    ledgerUrl: login("LEDGER", given("LEDGER") ?? defaults.ledgerUrl, defaults.ledgerUrl),
    databases: further.length > 0 ? Object.fromEntries(further) : undefined,
  };
  // It throws if two of them cannot be told apart.
  configuredDatabases(logins);
  return logins;
}

/** A webhook's URL holds its token, so the message does not repeat it. */
function webUrl(variable: Variable | undefined): string | undefined {
  if (!variable || (/^https?:\/\//i.test(variable.value) && URL.canParse(variable.value))) return variable?.value;
  throw new UsageError(`${variable.label} must be a URL that starts with http:// or https://.`);
}

/** A comma inside braces belongs to its glob. Quotes do not, and LIKE's wildcard is taken for a star. */
const globList = (variable: Variable | undefined): string[] | undefined =>
  variable?.value
    .replaceAll(/["'[\]]/g, "")
    .replaceAll("%", "*")
    .match(/(?:\{[^{}]*\}|[^\s,])+/g) ?? undefined;

function tlsOf(variables: Variables): Settings["tls"] {
  const [certFile, keyFile] = [variables.path("TLS_CERT"), variables.path("TLS_KEY")];
  if (!certFile && !keyFile) return undefined;
  if (!certFile || !keyFile) throw new UsageError("Set both BELAY_TLS_CERT and BELAY_TLS_KEY, or neither.");
  const cert = Buffer.from(readTextFile("BELAY_TLS_CERT", certFile));
  const key = Buffer.from(readTextFile("BELAY_TLS_KEY", keyFile));
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new UsageError(`BELAY_TLS_CERT and BELAY_TLS_KEY must be a PEM certificate and its key: ${messageOf(error)}`);
  }
  return { cert, key };
}

const parsePort = (text: string) => (/^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined);

const parseWait = (text: string) => (/^0+(ms|s|m)?$/i.test(text) ? 0 : parseDuration(text));

function parseDelay(text: string): number | undefined {
  const delayMs = /^0(ms|s)?$/.test(text) ? 0 : parseDuration(text);
  return delayMs !== undefined && delayMs <= 3600e3 ? delayMs : undefined;
}

export function homeOf(variables: Variables): string {
  // On Linux, env-paths keeps logs in the XDG state folder.
  const paths = envPaths("belay", { suffix: "" });
  return variables.path("HOME") ?? (process.platform === "linux" ? paths.log : paths.data);
}

export function settingsFrom(variables: Variables, defaults: Defaults = DEFAULTS): Settings {
  const guardDefaults = variables.choice("GUARD_DEFAULTS", ["on", "off"]);
  const port = (name: string) => variables.parsed(name, "a port up to 65535, or 0 for any free one", parsePort);
  const host = variables.setting("HOST")?.value ?? defaults.host;
  const s3Port = port("S3_PORT") ?? defaults.s3Port;
  return {
    home: homeOf(variables),
    ...loginsFrom(variables, defaults),
    s3: s3SettingsFrom(variables, { host, port: s3Port }, defaults.s3),
    gate: {
      mode: variables.choice("GATE", MODES) ?? defaults.gate.mode,
      floor: variables.choice("GATE_FLOOR", FLOORS) ?? defaults.gate.floor,
      unprovable: variables.choice("GATE_GUARANTEE_UNPROVABLE", UNPROVABLE_VERDICTS) ?? defaults.gate.unprovable,
    },
    policyFile: variables.path("POLICY_FILE") ?? defaults.policyFile,
    guardDefaults: guardDefaults ? guardDefaults === "on" : defaults.guardDefaults,
    scratchDatabases: globList(variables.setting("SCRATCH_DATABASES")) ?? defaults.scratchDatabases,
    capabilitiesFile: variables.path("CAPABILITIES_FILE") ?? defaults.capabilitiesFile,
    machinesFile: variables.path("MACHINES_FILE") ?? defaults.machinesFile,
    toolsFile: variables.path("TOOLS_FILE") ?? defaults.toolsFile,
    execDelayMs: variables.parsed("EXEC_DELAY", "a duration of up to 1h, or 0", parseDelay) ?? defaults.execDelayMs,
    retentionMs:
      variables.parsed(
        "RETENTION",
        "a duration such as 90s, 30m, 12h, 7d or 2w. Give months and years in days, since M and y are ambiguous",
        parseDuration,
      ) ?? defaults.retentionMs,
    monitorMs:
      variables.parsed("MONITOR_INTERVAL", "a duration such as 30s or 5m", parseDuration) ?? defaults.monitorMs,
    maxImageBytes:
      variables.parsed("MAX_IMAGE_BYTES", "a size such as 4096, 512kB, 100MB or 10GB", parseSize) ??
      defaults.maxImageBytes,
    notifyUrl: webUrl(variables.setting("NOTIFY_URL")) ?? defaults.notifyUrl,
    notifySecret: variables.setting("NOTIFY_SECRET")?.value ?? defaults.notifySecret,
    consoleUrl: consoleUrlFrom(variables.setting("PUBLIC_URL")) ?? defaults.consoleUrl,
    holdWaitMs: variables.parsed("HOLD_WAIT", "a duration such as 30s or 5m, or 0", parseWait) ?? defaults.holdWaitMs,
    limits: limitsFrom(variables, defaults.limits),
    host,
    sqlPort: port("SQL_PORT") ?? defaults.sqlPort,
    s3Port,
    httpPort: port("HTTP_PORT") ?? defaults.httpPort,
    tls: tlsOf(variables),
  };
}

export const loadSettings = ({ env, configFile }: { env: Environment; configFile?: string }): Settings =>
  settingsFrom(new Variables(env, configFile));

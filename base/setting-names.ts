import { DATABASE_SETTING } from "./database-settings.ts";
import { UsageError } from "./errors.ts";
import { MODES } from "./gate-settings.ts";
import { nearest } from "./nearest.ts";

export interface GivenVariable {
  name: string;
  /** The name and where it was set: "GMONK_GATE in staging.env". */
  label: string;
  value: string;
  isInFile: boolean;
}

type Variables = { given(): GivenVariable[] };

export const SETTING_NAMES: readonly string[] = `
  ADMIN_PASSWORD_COMMAND ADMIN_URL AUTHORITY_KEY BACKEND_PASSWORD_COMMAND BACKEND_URL BLOCKING_TRANSACTION_TIMEOUT
  CAPABILITIES_FILE CAPABILITY_TOKEN CONSOLE_HOSTS EXEC_DELAY GATE GATE_FLOOR GATE_GUARANTEE_UNPROVABLE GATEWAY_URL
  GUARD_DEFAULTS HOLD_WAIT HOME HOOK_TIMEOUT HOST HTTP_PORT IDLE_TRANSACTION_TIMEOUT LEDGER_PASSWORD_COMMAND LEDGER_URL
  LOGIN_TIMEOUT MACHINES_FILE MAX_CONNECTIONS MAX_IMAGE_BYTES MAX_MESSAGE_BYTES MAX_PENDING_APPROVALS
  MAX_STATEMENT_MEMORY MONITOR_INTERVAL
  NOTIFY_SECRET NOTIFY_URL OPERATOR_TOKEN POLICY_FILE PUBLIC_URL RETENTION RUN S3_ACCESS_KEY_ID S3_DOMAIN S3_ENDPOINT S3_PORT S3_REGION
  S3_SECRET_ACCESS_KEY S3_TIMEOUT S3_VAULT S3_VAULT_OWNER SANDBOX_HIDDEN SANDBOX_HOSTS SANDBOX_ROOT SANDBOX_WRITABLE SCRATCH_DATABASES
  SHELL_ALLOW SHELL_GATE SHUTDOWN_GRACE SQL_PORT TLS_CERT TLS_KEY TOOLS_FILE`
  .trim()
  .split(/\s+/);

/** Without the prefix, these may be an application's own variables in a file that it shares. */
const COMMON = /^(HOME|HOST|RUN|(S3|TLS|MAX)_.*|.*_(URL|PORT|TIMEOUT))$/;

/** Kubernetes gives every pod these for a service whose name starts with "belay". */
const isServiceLink = (name: string, value: string) =>
  /_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP)/.test(name) || value.startsWith("tcp://");

/** The value may say more than the spelling: BELAY_MODE is nearer to BELAY_HOME than to BELAY_GATE. */
export function meantBy(name: string, value: string): string | undefined {
  if (SETTING_NAMES.includes(name) || DATABASE_SETTING.test(name)) return name;
  const [, database] = /^(?:DATABASE|DB)_URL_(\w+)$/.exec(name) ?? [];
  if (database) return `DATABASE_${database}_URL`;
  if (MODES.some((mode) => mode !== "off" && mode === value.toLowerCase()) && !/FLOOR|PROV/.test(name)) return "GATE";
  if (value.startsWith("postgres") && !/ADM|LEDG/.test(name)) return "BACKEND_URL";
  return nearest(name, SETTING_NAMES);
}

/** A sentence for each variable that looks like a setting and would have no effect. `read` are names that are used otherwise. */
export function unknownSettings(variables: Variables, read: readonly string[] = []): string[] {
  return variables.given().flatMap(({ name, label, value, isInFile }) => {
    const [, prefix, rest = ""] = /^((?:BELAY|GMONK)_)?(.*)$/s.exec(name.toUpperCase().replaceAll(/[-.]/g, "_")) ?? [];
    const isKnown = SETTING_NAMES.includes(rest) || DATABASE_SETTING.test(rest);
    const isExact = name === `${prefix ?? ""}${rest}`;
    const lacksPrefix = isKnown ? !(isExact && COMMON.test(rest)) : value.toLowerCase() === "guarantee";
    const isMistaken = prefix ? !(isKnown && isExact) && !isServiceLink(name, value) : isInFile && lacksPrefix;
    if (!isMistaken || read.includes(name)) return [];
    return [`${label} is not a setting. The nearest is BELAY_${meantBy(rest, value)}.`];
  });
}

export function refuseUnknownSettings(variables: Variables, read?: readonly string[]): void {
  const unknown = unknownSettings(variables, read);
  if (unknown.length > 0) throw new UsageError(unknown.join(" "));
}

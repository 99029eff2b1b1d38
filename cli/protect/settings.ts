import { loadCatalog, secretNames } from "../../authority/capabilities/catalog.ts";
import { UsageError } from "../../base/errors.ts";
import { refuseUnknownSettings } from "../../base/setting-names.ts";
import { DEFAULTS, loginsFrom, postgresUrl, settingsFrom } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { findMinio } from "../local/store.ts";
import type { GlobalOptions } from "../global-options.ts";

export interface ProtectOptions extends GlobalOptions {
  backendRef?: string;
  guarantee?: boolean;
  local?: boolean;
  role?: string;
  sandbox?: boolean;
}

export function referencedUrl(variables: Variables, name: string): string {
  // What is not a name may be the URL itself, password and all.
  if (!/^\w+$/.test(name))
    throw new UsageError("--backend-ref takes the name of a variable, without a $, and not its value.");
  const url = postgresUrl(variables.named(name));
  if (!url) throw new UsageError(`--backend-ref names the variable ${name}, which is not set.`);
  return url;
}

/** Unlike the other commands, `protect` takes nothing from its previous start. */
export function protectSettings(
  { config, backendRef, guarantee, local, sandbox }: ProtectOptions,
  wrapsCommand: boolean,
) {
  const variables = new Variables(process.env, config);
  refuseUnknownSettings(variables, [
    backendRef ?? "",
    ...secretNames(loadCatalog(variables.path("CAPABILITIES_FILE"))),
  ]);
  // A wrapped command is told its port, so several can run beside one another and beside a gateway.
  const settings = settingsFrom(
    variables,
    wrapsCommand ? { ...DEFAULTS, sqlPort: 0, s3Port: 0, httpPort: 0 } : DEFAULTS,
  );
  if (backendRef !== undefined)
    Object.assign(settings, loginsFrom(variables, {}, referencedUrl(variables, backendRef)));
  if (settings.databases && !settings.backendUrl)
    throw new UsageError("BELAY_DATABASE_<NAME>_URL adds a database to that of BELAY_BACKEND_URL, which is not set.");
  const sample = !settings.backendUrl && local === true;
  if (!settings.backendUrl && !settings.s3 && !local && !sandbox) {
    throw new UsageError(
      "No backend is set. Set BELAY_BACKEND_URL, pass --backend-ref VARIABLE, or try a sample with --local.",
    );
  }
  if (guarantee || (sample && !variables.setting("GATE"))) settings.gate.mode = "guarantee";
  const sampleStore = local && !settings.s3 ? findMinio() : undefined;
  // Whoever moved the SQL port runs several gateways, and did not ask for a store that would clash with theirs.
  if (sampleStore && settings.sqlPort !== DEFAULTS.sqlPort && !variables.setting("S3_PORT")) settings.s3Port = 0;
  return { settings, sample, sampleStore, variables: variables.all(), chosenHome: variables.path("HOME") };
}

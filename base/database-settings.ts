// The protected databases: the main one of BELAY_BACKEND_URL, and one for each BELAY_DATABASE_<NAME>_URL.
import { type Backend, parseBackendUrl } from "./backend.ts";
import { UsageError } from "./errors.ts";

export const MAIN_DATABASE = "main";

/** Without the prefix. The first group is the name. */
export const DATABASE_SETTING =
  /^DATABASE_(?!ADMIN_(?:URL|PASSWORD_COMMAND)$)([A-Z][A-Z\d_]{0,39}?)(?:_ADMIN)?_(?:URL|PASSWORD_COMMAND)$/;

export interface Logins {
  backendUrl: string;
  adminUrl: string;
}

export interface DatabaseSettings extends Partial<Logins> {
  /** The further ones, by their names in lower case. */
  databases?: Record<string, Logins>;
}

export interface ConfiguredDatabase extends Logins {
  name: string;
  /** What Postgres calls it. */
  databaseName: string;
  /** What an agent connects to: the same, or `name` where that would be ambiguous. */
  servedAs: string;
}

export const urlSettingOf = (name: string, role: "backend" | "admin" = "backend"): string =>
  name === MAIN_DATABASE
    ? `BELAY_${role.toUpperCase()}_URL`
    : `BELAY_DATABASE_${name.toUpperCase()}${role === "admin" ? "_ADMIN" : ""}_URL`;

/** The further databases' settings among these variables, each without its prefix. */
export const databaseSettingsIn = (given: { name: string }[]): { setting: string; database: string }[] =>
  given.flatMap(({ name }) => {
    const [setting, database] = DATABASE_SETTING.exec(/^(?:BELAY|GMONK)_(.+)/.exec(name)?.[1] ?? "") ?? [];
    return setting && database ? { setting, database: database.toLowerCase() } : [];
  });

export const placeOf = ({ host, port, database }: Backend): string => `${host}:${port}/${database}`;

/** The main one comes first. */
export function configuredDatabases({ backendUrl, adminUrl, databases }: DatabaseSettings): ConfiguredDatabase[] {
  const given = {
    ...(backendUrl && { [MAIN_DATABASE]: { backendUrl, adminUrl: adminUrl ?? backendUrl } }),
    ...databases,
  };
  const all = Object.entries(given).map(([name, logins]) => {
    const backend = parseBackendUrl(logins.backendUrl, urlSettingOf(name));
    return { name, ...logins, databaseName: backend.database, place: placeOf(backend) };
  });
  return all.map(({ place, ...one }) => {
    const { name, databaseName } = one;
    const others = all.filter((other) => other.name !== name);
    const twin = others.find((other) => other.place === place);
    if (twin) throw new UsageError(`${urlSettingOf(name)} and ${urlSettingOf(twin.name)} name the same database.`);
    const namesake = name !== MAIN_DATABASE && others.find((other) => other.databaseName === name);
    if (namesake)
      throw new UsageError(
        `Agents could not tell ${urlSettingOf(name)} from the database ${name} of ${urlSettingOf(namesake.name)}. Give the setting another name.`,
      );
    // Test runners connect to "postgres" on the main server, to make their databases.
    const isTaken = databaseName === "postgres" || others.some((other) => other.databaseName === databaseName);
    return { ...one, servedAs: name !== MAIN_DATABASE && isTaken ? name : databaseName };
  });
}

/** Every URL that an agent must not learn or reach. */
export const loginUrls = (settings: DatabaseSettings & { ledgerUrl?: string }): string[] =>
  [settings, ...Object.values(settings.databases ?? {})]
    .flatMap(({ backendUrl, adminUrl }) => [backendUrl, adminUrl])
    .concat(settings.ledgerUrl)
    .filter((url) => url !== undefined);

/** What Postgres calls the protected databases and a shared ledger's, any of which may be on the main server. */
export const reservedDatabases = (settings: DatabaseSettings & { ledgerUrl?: string }): string[] => [
  ...configuredDatabases(settings).map(({ databaseName }) => databaseName),
  ...(settings.ledgerUrl ? [parseBackendUrl(settings.ledgerUrl, "BELAY_LEDGER_URL").database] : []),
];

/** "postgres", or "postgres:billing". */
export const resourceOfDatabase = (name: string): string => (name === MAIN_DATABASE ? "postgres" : `postgres:${name}`);

/** Undefined for the main one, which records, digests and labels have always meant without a name. */
export const furtherName = (name: string): string | undefined => (name === MAIN_DATABASE ? undefined : name);

import { hostAndPort } from "../base/address.ts";
import { parseBackendUrl } from "../base/backend.ts";
import { configuredDatabases, type DatabaseSettings } from "../base/database-settings.ts";
import { fetchedPasswords } from "../base/password-command.ts";
import { splitPasswordCommand } from "../base/postgres-url.ts";
import { DEFAULT_REGION, type S3Settings } from "../base/s3-settings.ts";
import { type Environment, SECRET_SETTING } from "../base/variables.ts";
import { type Keys, keysOfRun } from "../gateway/object/run-keys.ts";
import type { Run } from "../ledger/actions/records.ts";

export interface Endpoints {
  host: string;
  sqlPort: number;
  /** Absent without a store. */
  s3Port?: number;
  httpPort?: number;
  tls: boolean;
  database?: string;
  /** By the name of each further database, what to connect to. */
  further?: Record<string, string>;
  region?: string;
}

const EVERY_INTERFACE = new Map(Object.entries({ "0.0.0.0": "127.0.0.1", "::": "::1" }));

export const reachableHost = (host: string): string => EVERY_INTERFACE.get(host) ?? host;

export const furtherEndpoints = (settings: DatabaseSettings): Endpoints["further"] =>
  Object.fromEntries(
    configuredDatabases(settings)
      .slice(1)
      .map(({ name, servedAs }) => [name, servedAs]),
  );

function sqlVariables(
  run: string,
  password: string,
  database: string,
  { host, sqlPort, tls, further = {} }: Endpoints,
) {
  const urlOf = (name: string) =>
    `postgresql://${run}:${password}@${hostAndPort(host, sqlPort)}/${encodeURIComponent(name)}${tls ? "?sslmode=require" : ""}`;
  const urls = Object.entries(further).map(
    ([name, servedAs]) => [`DATABASE_URL_${name.toUpperCase()}`, urlOf(servedAs)] as const,
  );
  return {
    DATABASE_URL: urlOf(database),
    ...Object.fromEntries(urls),
    PGHOST: host,
    PGPORT: String(sqlPort),
    PGUSER: run,
    PGPASSWORD: password,
    PGDATABASE: database,
    PGSSLMODE: tls ? "require" : "disable",
  };
}

function s3Variables({ accessKeyId, secretAccessKey }: Keys, endpoint: string, region = DEFAULT_REGION) {
  return {
    AWS_ENDPOINT_URL: endpoint,
    // Left as they were, these two would send a client past the gateway.
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "false",
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_REGION: region,
  };
}

/** The variables that connect an agent to the gateway as one run. */
export function runEnvironment({ id, verifier }: Pick<Run, "id" | "verifier">, password: string, endpoints: Endpoints) {
  const { s3Port, httpPort, database, region } = endpoints;
  const host = reachableHost(endpoints.host);
  const scheme = endpoints.tls ? "https" : "http";
  return {
    BELAY_RUN: id,
    ...(httpPort !== undefined && {
      BELAY_GATEWAY_URL: `${scheme}://${id}:${password}@${hostAndPort(host, httpPort)}`,
    }),
    ...(database !== undefined && sqlVariables(id, password, database, { ...endpoints, host })),
    ...(s3Port !== undefined &&
      verifier &&
      s3Variables(keysOfRun(id, verifier), `${scheme}://${hostAndPort(host, s3Port)}`, region)),
  };
}

/** What some SDK prefers to a run's keys, or cannot combine with an endpoint. An empty value does not switch them off. */
export const RIVAL_AWS_NAMES = [
  "AWS_PROFILE",
  "AWS_DEFAULT_PROFILE",
  "AWS_SESSION_TOKEN",
  "AWS_SECURITY_TOKEN",
  "AWS_CREDENTIAL_EXPIRATION",
  "AWS_USE_FIPS_ENDPOINT",
  "AWS_USE_DUALSTACK_ENDPOINT",
];

/** The SDKs' other ways to real credentials. */
const AWS_SOURCES =
  /^AWS_(ACCESS_KEY(_ID)?|SECRET_(ACCESS_)?KEY|ROLE_\w+|WEB_IDENTITY_TOKEN_FILE|CONTAINER_\w+|(SHARED_)?CREDENTIALS?(_PROFILES)?_FILE)$/;

/** The variables that lead to the store itself, and the secrets among their values. */
export function storeSecrets(env: Environment, s3: S3Settings) {
  const names = [...RIVAL_AWS_NAMES, ...Object.keys(env).filter((name) => AWS_SOURCES.test(name))];
  const values = [s3.secretAccessKey, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN];
  return { names, values: values.filter((value) => value !== undefined) };
}

/** libpq's ways to reach or log in to another server. */
const LIBPQ_NAMES = /^PG(HOSTADDR|PASSFILE|SERVICE\w*|SSL\w+|REQUIRE\w+|CHANNELBINDING)$/;
const PASSWORD_NAMES = /PASS|PWD|SECRET/i;

/** An environment without the real credentials, under whatever names they were kept. */
export function withoutCredentials(env: Environment, urls: string[]): Environment {
  const passwords = urls.map((url) => parseBackendUrl(url, "The backend URL").password).filter(Boolean);
  passwords.push(...fetchedPasswords());
  const bareUrls = urls.map((url) => splitPasswordCommand(url).bare);
  // A password may be a common word such as "postgres", so it counts only where it stands as a password.
  const embedded = passwords
    .flatMap((password) => [password, encodeURIComponent(password)])
    .flatMap((password) => [`:${password}@`, `assword=${password}`]);
  const leaks = (name: string, value: string) =>
    SECRET_SETTING.test(name) ||
    LIBPQ_NAMES.test(name) ||
    (PASSWORD_NAMES.test(name) && passwords.includes(value)) ||
    [...bareUrls, ...embedded].some((secret) => value.includes(secret));
  const rest = Object.fromEntries(Object.entries(env).filter(([name, value = ""]) => !leaks(name, value)));
  // A password command may do no more than print a variable.
  return withoutSecrets(rest, { names: [], values: fetchedPasswords() });
}

/** A value shorter than this may well stand in another variable by chance. */
const TELLING_LENGTH = 8;

/** An environment without these secrets, under their own names or any other. */
export function withoutSecrets(
  env: Environment,
  { names, values }: { names: string[]; values: string[] },
): Environment {
  const telling = values.filter(({ length }) => length >= TELLING_LENGTH);
  const leaks = (name: string, value: string) =>
    names.includes(name) || telling.some((secret) => value.includes(secret));
  return Object.fromEntries(Object.entries(env).filter(([name, value = ""]) => !leaks(name, value)));
}

import { UsageError } from "./errors.ts";
import { parseDuration } from "./quantities.ts";
import type { Variable, Variables } from "./variables.ts";

/** What is left out comes from the AWS SDK's own chain. */
export interface S3Settings {
  endpoint?: string;
  region?: string;
  accessKeyId?: string;
  secretAccessKey?: string;
  /** The bucket that keeps before-images. */
  vault: string;
  /** The account that has to own it. */
  vaultOwner?: string;
  /** How long the store may stay silent. */
  timeoutMs?: number;
  /** The gateway's host names under which a bucket is a subdomain. */
  domains?: string[];
}

export const DEFAULT_REGION = "us-east-1";
export const DEFAULT_TIMEOUT_MS = 120e3;

/** A run's access key id is its own id. */
export const isRunKey = (accessKeyId = ""): boolean => /^run_[0-9a-f]{16}$/.test(accessKeyId);

export const isRegion = (text: string): boolean => /^[\w-]{1,64}$/.test(text);

const parseBucket = (text: string) => /^(?:s3:\/\/)?([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])\/?$/.exec(text)?.[1];

const parseAccount = (text: string) => (/^[\w-]{1,64}$/.test(text) ? text : undefined);

/** The message does not repeat the value, which may hold a password. */
function endpointOf({ label, value }: Variable): string {
  const url = /^https?:\/\//i.test(value) ? URL.parse(value) : null;
  if (!url || url.username || url.password || url.search || url.hash) {
    throw new UsageError(`${label} must be a URL such as https://store.example:9000, without a login or a query.`);
  }
  return url.href.replace(/\/+$/, "");
}

interface Listener {
  host: string;
  port: number;
}

function isOwn(endpoint: string, { host, port }: Listener): boolean {
  const url = new URL(endpoint);
  const local = [host, `[${host}]`, "localhost", "127.0.0.1", "[::1]", "0.0.0.0"];
  return Number(url.port || (url.protocol === "https:" ? 443 : 80)) === port && local.includes(url.hostname);
}

/** The SDK's variables are read here, so that undo finds the gateway's store from any shell. */
function ambientEndpoint(variables: Variables, listener: Listener): string | undefined {
  if (isRunKey(variables.named("AWS_ACCESS_KEY_ID")?.value)) return undefined;
  if (variables.named("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")?.value === "true") return undefined;
  const variable = variables.named("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
  const endpoint = variable && endpointOf(variable);
  return endpoint && isOwn(endpoint, listener) ? undefined : endpoint;
}

function parseTimeout(text: string): number | undefined {
  const timeoutMs = parseDuration(text);
  return timeoutMs && timeoutMs <= 86_400e3 ? timeoutMs : undefined;
}

function parseDomains(text: string): string[] | undefined {
  const domains = text
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  return domains.every((domain) => /^[\w-]+(\.[\w-]+)*$/.test(domain)) ? domains : undefined;
}

function keysOf(variables: Variables): Pick<S3Settings, "accessKeyId" | "secretAccessKey"> | undefined {
  const [id, secret] = [variables.setting("S3_ACCESS_KEY_ID"), variables.setting("S3_SECRET_ACCESS_KEY")];
  if (!id && !secret) return undefined;
  if (!id || !secret) {
    throw new UsageError("Set both BELAY_S3_ACCESS_KEY_ID and BELAY_S3_SECRET_ACCESS_KEY, or neither.");
  }
  if (!/^[!-~]+$/.test(id.value)) throw new UsageError(`${id.label} holds a space or a character that no key id has.`);
  return { accessKeyId: id.value, secretAccessKey: secret.value };
}

export function s3SettingsFrom(variables: Variables, listener: Listener, usual?: S3Settings): S3Settings | undefined {
  const vault = variables.parsed("S3_VAULT", "a bucket's name, such as belay-vault", parseBucket) ?? usual?.vault;
  if (!vault) return undefined;
  const chosen = variables.setting("S3_ENDPOINT");
  const endpoint = chosen ? endpointOf(chosen) : usual ? usual.endpoint : ambientEndpoint(variables, listener);
  if (chosen && endpoint && isOwn(endpoint, listener)) {
    throw new UsageError(`${chosen.label} is Belay's own address. Name the store, or change BELAY_S3_PORT.`);
  }
  // What was remembered for one store must not be used for another.
  const remembered = endpoint === usual?.endpoint ? usual : undefined;
  const keys = keysOf(variables) ?? remembered;
  const region = variables.parsed("S3_REGION", "a region such as us-east-1", (text) =>
    isRegion(text) ? text : undefined,
  );
  return {
    endpoint,
    region: region ?? remembered?.region ?? variables.named("AWS_REGION", "AWS_DEFAULT_REGION")?.value,
    accessKeyId: keys?.accessKeyId,
    secretAccessKey: keys?.secretAccessKey,
    vault,
    vaultOwner:
      variables.parsed("S3_VAULT_OWNER", "an account's id, such as 111122223333", parseAccount) ??
      (vault === remembered?.vault ? remembered.vaultOwner : undefined),
    domains: variables.parsed("S3_DOMAIN", "host names, without a scheme or a port", parseDomains) ?? usual?.domains,
    timeoutMs:
      variables.parsed("S3_TIMEOUT", "a duration such as 30s or 5m, up to 1d", parseTimeout) ?? usual?.timeoutMs,
  };
}

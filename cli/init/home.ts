import { createHash } from "node:crypto";
import { join } from "node:path";
import { parseBackendUrl } from "../../base/backend.ts";
import { readGatewayRecord } from "../../base/home.ts";
import { homeOf } from "../../base/settings.ts";
import type { Variables } from "../../base/variables.ts";

function placeOf(url: string): string {
  const { host, port, database } = parseBackendUrl(url, "The URL");
  return `${host}:${port}/${database}`;
}

/**
 * The home that the settings file names, if any. A home has one main database: with a second, each one's runs would
 * look lost to the other's gateway. So a database gets a home of its own where the usual one is `takenBy` another.
 */
export function homeFor(url: string, variables: Variables): { home?: string; takenBy?: string } {
  const usual = homeOf(variables);
  const known = readGatewayRecord(usual)?.settings.backendUrl;
  if (known === undefined || placeOf(known) === placeOf(url)) return { home: variables.path("HOME") };
  const name = createHash("sha256").update(placeOf(url)).digest("hex").slice(0, 12);
  return { home: join(usual, "homes", name), takenBy: placeOf(known) };
}

import { createHash } from "node:crypto";
import { join } from "node:path";
import { parseBackendUrl } from "../../base/backend.ts";
import { placeOf } from "../../base/database-settings.ts";
import { readGatewayRecord } from "../../base/home.ts";
import { homeOf } from "../../base/settings.ts";
import type { Variables } from "../../base/variables.ts";

/**
 * The home that the settings file names, if any. A home has one main database, so a database gets a home of its own
 * where the usual one is `takenBy` another.
 */
export function homeFor(url: string, variables: Variables): { home?: string; takenBy?: string } {
  const usual = homeOf(variables);
  const { settings, sample } = readGatewayRecord(usual) ?? {};
  const [place = "", known] = [url, settings?.backendUrl].map((one) => one && placeOf(parseBackendUrl(one, "The URL")));
  const takenBy = sample ? "the sample" : known;
  if (takenBy === undefined || takenBy === place) return { home: variables.path("HOME") };
  const name = createHash("sha256").update(place).digest("hex").slice(0, 12);
  return { home: join(usual, "homes", name), takenBy };
}

import type { Catalog } from "../../authority/capabilities/catalog.ts";
import type { Settings } from "../../base/settings.ts";
import type { HttpParts } from "../../gateway/server.ts";
import type { Ledger } from "../../ledger/ledger.ts";

/** What the gateway gives the console. The ledger is open from the start, and `serving` throws until the resources are. */
export interface GatewayParts extends Pick<HttpParts, "serving" | "phase"> {
  settings: Settings;
  ledger: Ledger;
  catalog: Catalog;
  operatorToken: string;
  /** What stands before a command's own words: "belay ". */
  command: string;
}

/** The same, for one request. */
export interface ConsoleParts extends GatewayParts {
  /** The console's page, at the origin that passkeys sign for. */
  publicUrl: URL;
  /** The passkey with which the asker signed in. */
  keyId?: string;
}

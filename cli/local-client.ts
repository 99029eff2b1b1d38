import pg from "pg";
import { setStartupOptions } from "../base/log-in.ts";
import type { Cleanup } from "./cleanup.ts";

/** For a command that plays an agent or an application against a gateway or a database of its own. */
export async function connectLocally(cleanup: Cleanup, url: string | undefined): Promise<pg.Client> {
  // Left unset, `ssl` and `options` would come from the user's PG* variables. An undo ends the agent's connection.
  const client = new pg.Client({ connectionString: url, ssl: false }).on("error", () => {});
  setStartupOptions(client, undefined);
  await client.connect();
  cleanup.defer(() => client.end());
  return client;
}

import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { Variables } from "../../../base/variables.ts";
import { toolServer } from "../../agent-tools/server.ts";
import { hookSettings } from "../../hook/settings.ts";
import type { GlobalOptions } from "../../global-options.ts";

/** The process ends once the host has closed its input and the calls under way are done. */
export async function serve({ config }: GlobalOptions): Promise<void> {
  const settings = hookSettings(new Variables(process.env, config), config);
  serveStdio(() => toolServer(settings));
}

import { Variables } from "../../../base/variables.ts";
import { ask } from "../../../client/gateway.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";

/** The agent's command. It opens no ledger, so it works where the home is out of reach. */
async function token(options: GlobalOptions, name: string, context: string[]): Promise<void> {
  const gateway = Variables.besideAgent(options.config).setting("GATEWAY_URL")?.value;
  const issued = await ask<{ token: string }>("token", { name, context }, gateway);
  report(options, issued, () => [issued.token]);
}

export const command = new BelayCommand("token")
  .arguments("<name> [context...]")
  .description("as a run: obtain a single-use token under a grant")
  .examples("token git.push.protected origin:main")
  .runs(token);

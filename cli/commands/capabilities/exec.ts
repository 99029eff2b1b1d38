import { once } from "node:events";
import { Failure } from "../../../base/errors.ts";
import { Variables } from "../../../base/variables.ts";
import { converse } from "../../../client/gateway.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { printJson, warn } from "../../output.ts";

type Message =
  | { waiting: { action: string; delayMs: number } }
  | { stream: "stdout" | "stderr"; data: string }
  | { action: string; exitStatus: number };

/**
 * The agent's command. It opens no ledger, so it works where the home is out of reach.
 * Gives the exit status of what it ran, whose output goes to standard error under --json, so that ours stays parseable.
 */
async function exec(options: GlobalOptions, name: string, command: string[]): Promise<number> {
  const variables = Variables.besideAgent(options.config);
  const request = { name, command, cwd: process.cwd(), token: variables.setting("CAPABILITY_TOKEN")?.value };
  for await (const message of converse<Message>("exec", request, variables.setting("GATEWAY_URL")?.value)) {
    if ("exitStatus" in message) {
      if (options.json) printJson(message);
      return message.exitStatus;
    }
    if ("stream" in message) {
      const stream = process[options.json ? "stderr" : message.stream];
      if (!stream.write(Buffer.from(message.data, "base64")) && stream.writable)
        await once(stream, "drain").catch(() => {});
    } else if (message.waiting.delayMs > 0) {
      warn(`${message.waiting.action} starts in ${message.waiting.delayMs / 1000} s, unless a person cancels it.`);
    }
  }
  throw new Failure("The gateway left before the command ended. It may have run: check before trying again.");
}

export const command = new BelayCommand("exec")
  .arguments("<name> <command...>")
  .description("as a run: have the gateway run a command under a capability, with its secret")
  .usage("<name> -- <command...>")
  .examples("exec git.push.protected -- git push origin main")
  .runs(exec);

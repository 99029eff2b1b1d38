import { once } from "node:events";
import { Failure } from "../../../base/errors.ts";
import { Variables } from "../../../base/variables.ts";
import { ask, converse } from "../../../client/gateway.ts";
import { printJson, report, warn } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";

type Message =
  | { waiting: { action: string; delayMs: number } }
  | { stream: "stdout" | "stderr"; data: string }
  | { action: string; exitStatus: number };

/** These commands are the agent's. They open no ledger, so they work where the home is out of reach. */
const variablesOf = ({ config }: GlobalOptions) => new Variables(process.env, config);

export async function token(options: GlobalOptions, name: string, context: string[]): Promise<void> {
  const gateway = variablesOf(options).setting("GATEWAY_URL")?.value;
  const issued = await ask<{ token: string }>("token", { name, context }, gateway);
  report(options, issued, () => [issued.token]);
}

/** Gives the command's exit status. Under --json its output goes to standard error, and ours stays parseable. */
export async function exec(options: GlobalOptions, name: string, command: string[]): Promise<number> {
  const variables = variablesOf(options);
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

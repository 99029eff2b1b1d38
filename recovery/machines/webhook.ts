import { z } from "zod";
import { messageOf } from "../../base/errors.ts";
import type { ActionKind } from "./format.ts";
import type { Handler } from "./handlers.ts";

const TIME_LIMIT_MS = 10_000;
const LONGEST_ANSWER = 64 * 1024;

const verification = z.object({ outcome: z.enum(["applied", "not-applied", "partial", "duplicate", "unknown"]) });

async function shortText({ body }: Response): Promise<string> {
  let text = "";
  for await (const chunk of body?.pipeThrough(new TextDecoderStream()) ?? [])
    if ((text += chunk).length > LONGEST_ANSWER) throw new Error("the webhook's answer is too long");
  return text;
}

/** A handler that is the administrator's own service. It is told which request is meant, and never what that held. */
export const webhookHandler = (kind: ActionKind, url: string): Handler => ({
  kind,
  resends: kind === "retry",
  async run({ id, run, request, keys }, _, { capability, with: values = {} }) {
    const { tool, idempotencyKey } = keys;
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ kind, handler: capability, action: id, run, tool, request, idempotencyKey, with: values }),
      redirect: "error",
      signal: AbortSignal.timeout(TIME_LIMIT_MS),
    }).catch((error: unknown) => {
      // The URL may hold a token.
      throw new Error(`the webhook could not be reached: ${messageOf(error).replaceAll(url, "the URL")}`);
    });
    const text = await shortText(response);
    const reason = `the webhook answered ${response.status}`;
    if (!response.ok) throw new Error(reason);
    if (kind !== "verify") return { reason };
    const answer = verification.safeParse(JSON.parse(text));
    if (!answer.success) throw new Error(`${reason}, with no outcome that Belay knows`);
    return { reason, finding: answer.data.outcome };
  },
});

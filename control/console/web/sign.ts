import { startAuthentication, startRegistration } from "@simplewebauthn/browser";
import type { News, Outcomes, Requests } from "../acts.ts";
import { ask, parse, post } from "./api.ts";

export type { News, Outcomes, Requests };

/** Several of the gateway's heartbeats. */
const SILENCE_MS = 15_000;
const CUT_OFF = "The connection was lost, and the gateway may have gone on. Look again to see what was done.";

function explained(error: unknown): never {
  const isDeclined = error instanceof Error && error.name === "NotAllowedError";
  throw isDeclined ? new Error("The passkey did not answer, so nothing was done.") : error;
}

async function* linesOf(body: NonNullable<Response["body"]>): AsyncGenerator<string> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const timer = setTimeout(() => void reader.cancel(), SILENCE_MS);
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    clearTimeout(timer);
    if (value === undefined) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/** Has a passkey sign for an act, and follows it to its end. */
export async function signFor<Name extends keyof Requests>(
  name: Name,
  request: Requests[Name],
  onNews?: (news: News) => void,
): Promise<Outcomes[Name]> {
  const { askedAt, options } = await (
    await post(`acts/${name}/challenge`, request, AbortSignal.timeout(SILENCE_MS))
  ).json();
  const assertion = await startAuthentication({ optionsJSON: options }).catch(explained);
  const { body } = await post(`acts/${name}`, { request, askedAt, assertion });
  for await (const line of body ? linesOf(body) : []) {
    const news = parse(line);
    if ("error" in news) throw new Error(news.error);
    if ("outcome" in news) return news.outcome;
    if (Object.keys(news).length > 0) onNews?.(news);
  }
  throw new Error(CUT_OFF);
}

export async function makePasskey(name: string) {
  const optionsJSON = await ask("passkey-options", { name });
  return ask("public-key", await startRegistration({ optionsJSON }).catch(explained));
}

// The build bundles this file with all that it imports. Keep zod, pino, fastify and SQLite out of it.
import { messageOf, Refused } from "../../base/errors.ts";
import { type Fields, isFields } from "../../base/fields.ts";
import { printable } from "../../base/text.ts";
import { Variables } from "../../base/variables.ts";
import { type Answer, type HookRequest, PASS, pauseReasons } from "../../gateway/shell/request.ts";
import { consult } from "./consult.ts";
import { claudeInCursor } from "./hosts/cursor.ts";
import { type Host, type HostEvent, lookUp } from "./hosts/host.ts";
import { HOSTS, type HostName } from "./hosts/index.ts";
import { MissedCalls } from "./missed.ts";
import { requestFor } from "./request.ts";
import { failsClosed, hookSettings } from "./settings.ts";
import { readInput, writeOutput } from "./streams.ts";

/** How far the hook got, which decides what its failure means. */
interface Progress {
  host: Host;
  payload: Fields;
  variables: Variables;
  event?: HostEvent;
  request?: HookRequest;
  missed?: MissedCalls;
}

/** A webhook for a hold gets so long to go out. */
const LINGER_MS = 2000;
/** A hook that has given up gets so long to say so in the ledger. */
const GRACE_MS = 3000;

function afterFailure(error: unknown, { payload, variables, event, request }: Progress): Answer {
  const cause = messageOf(error).replace(/\.$/, "");
  const isBefore = event ? event.event === "before" : /^(pre|before|undefined)/i.test(String(payload.hook_event_name));
  if (!isBefore) return { verdict: "pass", message: `belay: the hook could not record what the call did: ${cause}.` };
  const stop = "Stop, and tell the person you work for.";
  if (error instanceof Refused)
    return {
      verdict: "deny",
      message: `belay: blocked: the call did not run: ${cause.replace(/^blocked: /, "")}. ${stop}`,
    };
  if (failsClosed(variables))
    return {
      verdict: "deny",
      message: `belay: blocked: the call did not run, because the hook failed: ${cause}. ${stop}`,
    };

  const unsaved = `the hook failed, so the call cannot be undone: ${cause}.`;
  const pauses = request?.event === "before" && request.shellGate !== "off" ? request.reading.pauses : [];
  if (pauses.length === 0) return { verdict: "pass", message: `belay: ${unsaved}` };
  const reasons = pauseReasons(pauses).join("; ");
  if (event?.prompts) return { verdict: "ask", message: `belay: ${reasons}. Also, ${unsaved}` };
  return { verdict: "deny", message: `belay: blocked: the call did not run: ${reasons}. Also, ${unsaved} ${stop}` };
}

function expiry(deadlineMs: number): Promise<never> {
  const late = new Error(`it had no answer after ${deadlineMs / 1000} s`);
  return new Promise((_, reject) => setTimeout(reject, deadlineMs - process.uptime() * 1000, late).unref());
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`the host's payload is not JSON (${messageOf(error)})`, { cause: error });
  }
}

async function decide(name: HostName, config: string | undefined, progress: Progress): Promise<Answer> {
  const payload: unknown = parsed(await readInput());
  if (!isFields(payload)) throw new Error("the host's payload is not a JSON object");
  progress.payload = payload;
  const inCursor = name === "claude" && "cursor_version" in payload;
  if (inCursor) progress.host = claudeInCursor;
  const event = (progress.event = progress.host.read(payload, process.env));
  if (!event || (event.event === "before" && !event.tool)) return PASS;

  progress.variables = Variables.besideAgent(config);
  const settings = hookSettings(progress.variables, config);
  const host = inCursor ? "cursor" : name;
  // A sandboxed run is saved as a whole, and cannot see the home.
  const missed = (progress.missed = settings.sandbox ? undefined : new MissedCalls(host, event, settings));
  const ask = async () => {
    progress.request = await requestFor(host, event, payload.tool_input, settings);
    await missed?.begin();
    return progress.request ? consult(progress.request, settings) : PASS;
  };
  const answer = await Promise.race([ask(), expiry(settings.deadlineMs)]);
  missed?.answered();
  return answer;
}

/** What cannot be recorded now is recorded at the conversation's next event. */
async function recordUnsaved(missed: MissedCalls, cause: string): Promise<void> {
  const recording = missed.note(`the hook failed: ${cause}`).then(() => missed.report());
  await Promise.race([recording, expiry(process.uptime() * 1000 + GRACE_MS)]).catch(() => {});
}

export const isHost = (name: unknown): name is HostName => lookUp(HOSTS, name) !== undefined;

/** Answers one event, always with exit status 0: the hosts read any other as a failure, and let the call run. */
export async function runHook(name: HostName, config?: string): Promise<void> {
  const progress: Progress = { host: HOSTS[name], payload: {}, variables: new Variables(process.env) };
  let lingerMs = LINGER_MS;
  const { verdict, message } = await decide(name, config, progress).catch(async (error: unknown) => {
    lingerMs = 0;
    const fallback = afterFailure(error, progress);
    const { missed, event } = progress;
    if (missed && event?.event === "before" && fallback.verdict === "pass")
      await recordUnsaved(missed, messageOf(error));
    return fallback;
  });
  const answer = { verdict, message: message && printable(message) };
  const reply = progress.host.reply(answer, progress.payload);
  if (verdict === "pass" && answer.message) await writeOutput(2, `${answer.message}\n`);
  if (reply) await writeOutput(1, `${JSON.stringify(reply)}\n`);
  setTimeout(() => process.exit(0), verdict === "pass" ? 0 : lingerMs).unref();
}

import { text } from "node:stream/consumers";
import { messageOf } from "../../base/errors.ts";
import { Variables } from "../../base/variables.ts";
import { type Introduction, Notes } from "../../gateway/shell/notes.ts";
import { HOSTS, type HostName } from "../hook/hosts/index.ts";
import { hookSettings, type HookSettings } from "../hook/settings.ts";
import { warn } from "../output.ts";
import type { GlobalOptions } from "../global-options.ts";

/** Where Claude Code and Codex put, in a request's `_meta`, the id that their hooks get as `tool_use_id`. */
const CALL_ID_KEYS = ["claudecode/toolUseId", "callId"];

const notesIn = (home: string) => Notes.ofRun(home, "\0agent tools");

/**
 * A hook before each of Belay's tools. A server outlives `/clear` and is shared with sub-agents, so only a hook knows
 * whose call this is.
 */
export async function introduce({ config }: GlobalOptions, host: HostName): Promise<void> {
  try {
    const { home, sandbox } = hookSettings(Variables.besideAgent(config), config);
    const event = HOSTS[host].read(JSON.parse(await text(process.stdin)), process.env);
    if (sandbox || !event?.callId) return;
    const { conversation, agent, cwd, callId } = event;
    notesIn(home).write("caller", { speaker: { host, conversation, agent }, cwd }, callId);
  } catch (error) {
    // Exit status 2 would block the call.
    warn(`The tools cannot tell which conversation calls them: ${messageOf(error)}`);
  }
}

export function introductionTo(meta: Record<string, unknown>, settings: HookSettings): Introduction | undefined {
  const callId = CALL_ID_KEYS.map((key) => meta[key]).find((value) => typeof value === "string");
  if (settings.sandbox || callId === undefined) return undefined;
  const notes = notesIn(settings.home);
  const introduction = notes.read("caller", callId);
  notes.remove("caller", callId);
  return introduction;
}

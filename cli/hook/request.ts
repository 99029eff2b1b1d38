import { hash } from "node:crypto";
import { resolve } from "node:path";
import { classifyCommand, classifyWrite } from "../../gateway/shell/classify/classify.ts";
import type { CommandContext, Reading } from "../../gateway/shell/classify/types.ts";
import { Notes } from "../../gateway/shell/notes.ts";
import { folderIdentity, realPath } from "../../gateway/shell/paths.ts";
import type { Before, HookRequest, Speaker } from "../../gateway/shell/request.ts";
import type { HostEvent, ToolCall } from "./hosts/host.ts";
import type { HookSettings } from "./settings.ts";

const digestOf = (value: unknown) => hash("sha256", JSON.stringify(value));

export const textOf = (tool: ToolCall): string =>
  "files" in tool ? `${tool.tool} ${[...new Set(tool.files.map(({ path }) => path))].join(" ")}` : tool.command;

/** The same in the events before and after a call. */
export const callOf = ({ agent, callId, tool }: HostEvent): string =>
  JSON.stringify([agent?.id, callId ?? (tool && digestOf(textOf(tool)))]);

/** Where the host names no project, it is the folder of the conversation's first call, wherever `cd` leads later. */
function rootOf({ root }: HostEvent, cwd: string, speaker: Speaker, { sandbox, home, run }: HookSettings): string {
  if (sandbox ?? root) return sandbox ?? realPath(resolve(root ?? ""));
  const notes = Notes.ofConversation(home, run, speaker);
  const first = notes.read("root")?.path;
  if (first && folderIdentity(first)) return first;
  const path = realPath(cwd);
  try {
    if (speaker.conversation) notes.write("root", { path });
  } catch {
    // A home that cannot be written is reported when the ledger is opened. The call is judged all the same.
  }
  return path;
}

async function readingOf(tool: ToolCall, context: CommandContext): Promise<Reading> {
  if ("command" in tool) return classifyCommand(tool.command, context);
  const readings = tool.files.map(({ op, path }) => classifyWrite(path, op, context));
  return {
    readOnly: readings.every(({ readOnly }) => readOnly),
    effects: readings.flatMap(({ effects }) => effects),
    pauses: readings.flatMap(({ pauses }) => pauses),
    opaque: [],
    writesUnnamed: readings.some(({ writesUnnamed }) => writesUnnamed),
    lasting: readings.flatMap(({ lasting }) => lasting),
    touches: [...new Set(readings.flatMap(({ touches }) => touches))],
  };
}

/** The reading that the gate acts on, and what the allow list took out of it. */
async function judged(tool: ToolCall, context: CommandContext): Promise<Pick<Before, "reading" | "waived">> {
  const whole = await readingOf(tool, { ...context, allow: [] });
  if (whole.readOnly || context.allow.length === 0) return { reading: whole, waived: { pauses: [], opaque: [] } };
  const { pauses, opaque } = await readingOf(tool, context);
  const waived = {
    pauses: whole.pauses.filter(({ reason }) => !pauses.some((kept) => kept.reason === reason)),
    opaque: whole.opaque.filter((program) => !opaque.includes(program)),
  };
  return { reading: { ...whole, pauses, opaque: opaque.filter((name) => whole.opaque.includes(name)) }, waived };
}

/** What to ask the gate. `input` is all that the tool was given. Undefined if there is nothing to ask. */
export async function requestFor(
  host: string,
  happened: HostEvent,
  input: unknown,
  settings: HookSettings,
): Promise<HookRequest | undefined> {
  const { event, conversation, agent, tool, child, cwdIsCertain, prompts } = happened;
  const speaker = { host, conversation, agent };
  if (event === "subagent") return child ? { ...speaker, event, child } : undefined;
  if (event === "turn-end" || event === "session-end") return { ...speaker, event };
  if (!tool) return undefined;
  const text = textOf(tool);
  const call = callOf(happened);
  const startedAt = happened.tookMs === undefined ? undefined : performance.timeOrigin - happened.tookMs;
  if (event !== "before") return { ...speaker, event, call, startedAt };

  const start = resolve(happened.cwd ?? ".");
  const root = rootOf(happened, start, speaker, settings);
  const command = "command" in tool ? tool : undefined;
  const cwd = realPath(resolve(start, command?.folder ?? "."));
  const { allow, ownPaths, secretPaths, shellGate } = settings;
  const context = {
    shell: command?.shell ?? "bash",
    cwd,
    cwdIsCertain,
    root,
    env: process.env,
    allow,
    ownPaths,
    secretPaths,
  };
  return {
    ...speaker,
    ...(await judged(tool, context)),
    event,
    call,
    text,
    digest: command ? "" : digestOf(input),
    cwd,
    root,
    rootIdentity: folderIdentity(root) ?? "",
    narrow: !command,
    background: command?.background ?? false,
    shellGate,
    prompts,
    // The rest is for the ledger and the answer.
    patienceMs: Math.max(0, settings.deadlineMs * 0.85 - process.uptime() * 1000),
  };
}

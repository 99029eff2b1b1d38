import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Fields } from "../../../base/fields.ts";
import { isWithin } from "../../../gateway/shell/paths.ts";
import { claude, claudeReply, claudeTool } from "./claude.ts";
import { commandOf, fieldsOf, fileCall, type Host, HOST_TIMEOUT_S, lookUp, textOf, type ToolCall } from "./host.ts";

const FILE_TOOLS = { Read: "select", Write: "put", Delete: "delete" } as const;

const EVENTS = {
  beforeShellExecution: "before",
  afterShellExecution: "after",
  preToolUse: "before",
  postToolUse: "after",
  postToolUseFailure: "after",
  subagentStart: "subagent",
  stop: "turn-end",
  sessionEnd: "session-end",
} as const;

const shell = process.platform === "win32" ? "powershell" : "bash";

function toolOf(name: string, payload: Fields): ToolCall | undefined {
  if (name.endsWith("ShellExecution")) return { shell, command: commandOf(payload) };
  const input = fieldsOf(payload.tool_input);
  if (payload.tool_name === "Shell")
    return { shell, command: commandOf(input), folder: textOf(input.working_directory) };
  return fileCall(FILE_TOOLS, payload.tool_name, input) ?? claudeTool(payload);
}

const eventName = ({ hook_event_name }: Fields) =>
  (textOf(hook_event_name) ?? "beforeShellExecution").replace(/^./, (first) => first.toLowerCase());

const rootsOf = ({ workspace_roots: roots }: Fields): string[] => [roots].flat().flatMap((root) => textOf(root) ?? []);

export const cursor: Host = {
  read(payload) {
    const name = eventName(payload);
    const event = payload.failure_type === "permission_denied" ? "declined" : lookUp(EVENTS, name);
    if (!event) return undefined;
    const tool = toolOf(name, payload);
    const roots = rootsOf(payload);
    const cwd = textOf(payload.cwd) ?? roots[0];
    const place = (tool && "files" in tool ? tool.files[0]?.path : tool?.folder) ?? cwd ?? "";
    const own = textOf(payload.conversation_id ?? payload.session_id) ?? "";
    const parent = textOf(payload.parent_conversation_id);
    const id = event === "subagent" ? textOf(payload.subagent_id) : parent && parent !== own ? own : undefined;
    return {
      event,
      conversation: parent ?? own,
      agent: id ? { id, name: textOf(payload.subagent_type) } : undefined,
      child: id,
      tool,
      // The shell's own events have no id, so its calls go by their text.
      callId: tool && "files" in tool ? textOf(payload.tool_use_id) : undefined,
      cwd,
      cwdIsCertain: true,
      root: roots.find((root) => isWithin(root, place)) ?? roots[0],
      // An `ask` is not enforced for every event, nor in every mode.
      prompts: false,
    };
  },
  reply({ verdict, message }, payload) {
    if (verdict !== "pass") return { permission: "deny", user_message: message, agent_message: message };
    const isQuestion = !["after", "turn-end", "session-end"].includes(lookUp(EVENTS, eventName(payload)) ?? "");
    return isQuestion ? { permission: "allow", user_message: message } : {};
  },
  settings: {
    file: (_env, project) => join(project ?? homedir(), ".cursor", "hooks.json"),
    preamble: { version: 1 },
    entries(command, failClosed) {
      const hook = { command, timeout: HOST_TIMEOUT_S };
      const gate = { ...hook, ...(failClosed && { failClosed }) };
      const matcher = [...Object.keys(FILE_TOOLS), "Grep"].join("|");
      return {
        beforeShellExecution: gate,
        afterShellExecution: hook,
        preToolUse: { ...gate, matcher },
        postToolUse: { ...hook, matcher },
        postToolUseFailure: { ...hook, matcher: `Shell|${matcher}` },
        subagentStart: hook,
        stop: hook,
        sessionEnd: hook,
      };
    },
  },
};

const hasOwnHook = (payload: Fields) =>
  [undefined, ...rootsOf(payload)]
    .map((project) => cursor.settings.file({}, project))
    .some((file) => existsSync(file) && / hook cursor"/.test(readFileSync(file, "utf8")));

/** Cursor also runs Claude Code's hooks. Beside Cursor's own, this one would spend an approval and then ask again. */
export const claudeInCursor: Host = {
  read: (payload, env) => (hasOwnHook(payload) ? undefined : cursor.read(payload, env)),
  reply: (answer, payload) =>
    answer.verdict === "pass" ? claudeReply(answer) : { ...claudeReply(answer), ...cursor.reply(answer, payload) },
  settings: claude.settings,
};

import { homedir } from "node:os";
import { join } from "node:path";
import type { Fields } from "../../../base/fields.ts";
import { claudeReply } from "./claude.ts";
import { sessionOf } from "./codex-session.ts";
import { agentOf, commandOf, fieldsOf, type Host, HOST_TIMEOUT_S, lookUp, textOf, type ToolCall } from "./host.ts";

const EVENTS = {
  PreToolUse: "before",
  PostToolUse: "after",
  Stop: "turn-end",
  SubagentStop: "turn-end",
  SessionEnd: "session-end",
} as const;

const PATCH_OPS = { "Add File": "put", "Update File": "update", "Delete File": "delete", "Move to": "put" } as const;

/** Codex trims a header, so an indented one counts, although it may be a line of context. */
function patchCall(patch: string): ToolCall {
  const files: Extract<ToolCall, { files: unknown }>["files"] = [];
  for (const line of patch.split("\n")) {
    const [, header, path = ""] = /^\*\*\* (\w+ \w+): (.+)$/s.exec(line.trim()) ?? [];
    const op = lookUp(PATCH_OPS, header);
    const source = files.at(-1);
    if (header === "Move to" && source) files.push({ op: "delete", path: source.path });
    if (op) files.push({ op, path });
  }
  if (files.length === 0) throw new Error("the patch names no file");
  return { tool: "apply_patch", files };
}

function toolOf(name: unknown, input: Fields): ToolCall | undefined {
  if (name === "apply_patch") return patchCall(commandOf(input));
  const shell = process.platform === "win32" ? "powershell" : "bash";
  return name === "Bash" ? { shell, command: commandOf(input), folder: textOf(input.workdir) } : undefined;
}

export const codex: Host = {
  read(payload) {
    const event = lookUp(EVENTS, payload.hook_event_name ?? "PreToolUse");
    const input = fieldsOf(payload.tool_input);
    const { root, reportsWorkdir } = sessionOf(payload.transcript_path);
    return (
      event && {
        event,
        conversation: textOf(payload.session_id) ?? "",
        agent: agentOf(payload),
        tool: toolOf(payload.tool_name, input),
        callId: textOf(payload.tool_use_id),
        cwd: textOf(payload.cwd),
        root,
        cwdIsCertain: reportsWorkdir || payload.tool_name === "apply_patch" || textOf(input.workdir) !== undefined,
        // Codex runs a command whose hook says "ask".
        prompts: false,
      }
    );
  },
  reply: claudeReply,
  settings: {
    file: (env, project) =>
      join(project ? join(project, ".codex") : env.CODEX_HOME || join(homedir(), ".codex"), "hooks.json"),
    entries(command) {
      const hooks = [{ type: "command", command, timeout: HOST_TIMEOUT_S }];
      const tools = { matcher: "^(Bash|apply_patch)$", hooks };
      const SessionEnd = { hooks: [{ type: "command", command }] };
      return { PreToolUse: tools, PostToolUse: tools, Stop: { hooks }, SubagentStop: { hooks }, SessionEnd };
    },
    advice: "Codex skips a new or changed hook until you trust it: open /hooks there.",
  },
};

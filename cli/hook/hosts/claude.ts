import { homedir } from "node:os";
import { join } from "node:path";
import type { Fields } from "../../../base/fields.ts";
import type { Answer } from "../../../gateway/shell/request.ts";
import {
  agentOf,
  commandOf,
  fieldsOf,
  fileCall,
  type Host,
  HOST_TIMEOUT_S,
  lookUp,
  searchCall,
  textOf,
  type ToolCall,
} from "./host.ts";

const SHELLS = { Bash: "bash", Monitor: "bash", PowerShell: "powershell" } as const;
const FILE_TOOLS = {
  Read: "select",
  Write: "put",
  Edit: "update",
  MultiEdit: "update",
  NotebookEdit: "update",
} as const;

const EVENTS = {
  PreToolUse: "before",
  PostToolUse: "after",
  PostToolUseFailure: "after",
  PermissionDenied: "declined",
  Stop: "turn-end",
  SubagentStop: "turn-end",
  // A person who declines a call interrupts the turn, and then there is no Stop.
  UserPromptSubmit: "turn-end",
  SessionEnd: "session-end",
} as const;

/** What ExitWorktree does to the worktree that the session is in. Its branch is saved with the repository. */
const REMOVE_WORKTREE = 'git worktree remove --force "$(git rev-parse --show-toplevel)"';

export function claudeTool({ tool_name: name, tool_input }: Fields): ToolCall | undefined {
  const input = fieldsOf(tool_input);
  if (name === "Grep") return searchCall(input);
  if (name === "ExitWorktree") return input.action === "keep" ? undefined : { shell: "bash", command: REMOVE_WORKTREE };
  const shell = lookUp(SHELLS, name);
  if (!shell) return fileCall(FILE_TOOLS, name, input);
  if (name === "Monitor" && input.command === undefined) return undefined;
  return { shell, command: commandOf(input), background: name === "Monitor" || input.run_in_background === true };
}

/** Never `allow`, which would skip the prompts that the user would have had. */
export function claudeReply({ verdict, message }: Answer): object | undefined {
  if (verdict === "pass") return message ? { systemMessage: message } : undefined;
  const decision = { hookEventName: "PreToolUse", permissionDecision: verdict, permissionDecisionReason: message };
  return { hookSpecificOutput: decision };
}

export const claude: Host = {
  read(payload, env) {
    const event = lookUp(EVENTS, payload.hook_event_name ?? "PreToolUse");
    return (
      event && {
        event,
        conversation: textOf(payload.session_id) ?? "",
        agent: agentOf(payload),
        tool: claudeTool(payload),
        callId: textOf(payload.tool_use_id),
        tookMs: typeof payload.duration_ms === "number" ? payload.duration_ms : undefined,
        cwd: textOf(payload.cwd),
        cwdIsCertain: true,
        root: textOf(env.CLAUDE_PROJECT_DIR),
        prompts: payload.permission_mode !== "dontAsk",
      }
    );
  },
  reply: claudeReply,
  settings: {
    file: (env, project) =>
      join(project ? join(project, ".claude") : env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude"), "settings.json"),
    entries(command, failClosed) {
      const hook = { type: "command", command, timeout: HOST_TIMEOUT_S };
      const matcher = [...Object.keys({ ...SHELLS, ...FILE_TOOLS }), "Grep", "ExitWorktree"].join("|");
      const entry = (event: string) => {
        if (event === "before") return { matcher, hooks: [{ ...hook, ...(failClosed && { onFailure: "block" }) }] };
        return event.endsWith("-end") ? { hooks: [hook] } : { matcher, hooks: [hook] };
      };
      return Object.fromEntries(Object.entries(EVENTS).map(([name, event]) => [name, entry(event)]));
    },
  },
};

import { homedir } from "node:os";
import { join } from "node:path";
import type { Fields } from "../../../base/fields.ts";
import {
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

const SHELL_TOOL = "run_shell_command";
const SEARCH_TOOLS = ["grep_search", "search_file_content"];
const FILE_TOOLS = { read_file: "select", write_file: "put", replace: "update" } as const;
/** AfterTool also follows a call that failed. */
const EVENTS = { BeforeTool: "before", AfterTool: "after", AfterAgent: "turn-end", SessionEnd: "session-end" } as const;

const SETTINGS = `HOME RUN GATEWAY_URL SANDBOX_ROOT LEDGER_URL GATE GATE_FLOOR GATE_GUARANTEE_UNPROVABLE GUARD_DEFAULTS
  SHELL_GATE SHELL_ALLOW HOOK_TIMEOUT POLICY_FILE CAPABILITIES_FILE MACHINES_FILE TOOLS_FILE AUTHORITY_KEY RETENTION
  MAX_IMAGE_BYTES NOTIFY_URL NOTIFY_SECRET PUBLIC_URL`;

/** In GitHub Actions, Gemini strips a hook's environment, and then adds the entry's `env`, filled in from its own. */
const PASSED_ON = [...SETTINGS.split(/\s+/).map((name) => `BELAY_${name}`), "XDG_STATE_HOME", "XDG_CONFIG_HOME"];

function toolOf(name: unknown, input: Fields): ToolCall | undefined {
  if (SEARCH_TOOLS.includes(String(name))) return searchCall(input);
  if (name === "read_many_files") {
    const paths = [input.include, input.paths]
      .flat()
      .flatMap((glob) => textOf(glob)?.replace(/[^/]*[*?{[].*/s, "") ?? []);
    return searchCall(
      {},
      paths.map((path) => path || "."),
    );
  }
  if (name !== SHELL_TOOL) return fileCall(FILE_TOOLS, name, input);
  return {
    shell: process.platform === "win32" ? "powershell" : "bash",
    command: commandOf(input),
    folder: textOf(input.dir_path ?? input.directory),
    background: input.is_background === true,
  };
}

export const gemini: Host = {
  read(payload, env) {
    const event = lookUp(EVENTS, payload.hook_event_name ?? "BeforeTool");
    return (
      event && {
        event,
        conversation: textOf(payload.session_id) ?? "",
        tool: toolOf(payload.tool_name, fieldsOf(payload.tool_input)),
        cwd: textOf(payload.cwd),
        cwdIsCertain: true,
        root: textOf(env.GEMINI_PROJECT_DIR),
        // An `ask` reaches no one under --yolo or -p, and turns what the user's own policy denies into a prompt.
        prompts: false,
      }
    );
  },
  reply({ verdict, message }) {
    if (verdict === "pass") return message ? { systemMessage: message } : {};
    return { decision: verdict, reason: message, systemMessage: message };
  },
  settings: {
    file: (env, project) => join(project ?? (env.GEMINI_CLI_HOME || homedir()), ".gemini", "settings.json"),
    entries(command) {
      const env = Object.fromEntries(PASSED_ON.map((name) => [name, `\${${name}:-}`]));
      const hooks = [{ name: "belay", type: "command", command, timeout: HOST_TIMEOUT_S * 1000, env }];
      const tools = {
        matcher: `^(${[SHELL_TOOL, ...Object.keys(FILE_TOOLS), ...SEARCH_TOOLS, "read_many_files"].join("|")})$`,
        hooks,
      };
      return { BeforeTool: tools, AfterTool: tools, AfterAgent: { hooks }, SessionEnd: { hooks } };
    },
  },
};

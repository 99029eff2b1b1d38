import { type Fields, isFields } from "../../../base/fields.ts";
import type { FileOp } from "../../../gateway/shell/classify/types.ts";
import type { Answer, Speaker } from "../../../gateway/shell/request.ts";
import type { Environment } from "../../../base/variables.ts";
import { shellWord } from "../../../base/text.ts";

export type ToolCall =
  | { shell: "bash" | "powershell"; command: string; folder?: string; background?: boolean }
  | { tool: string; files: { op: FileOp; path: string }[] };

/** A host's payload, in terms that all hosts share. */
export interface HostEvent extends Omit<Speaker, "host"> {
  event: "before" | "after" | "declined" | "turn-end" | "session-end" | "subagent";
  /** Absent for a tool that Belay does not watch. */
  tool?: ToolCall;
  callId?: string;
  /** How long the tool ran, without any wait at a prompt. */
  tookMs?: number;
  /** The conversation of the sub-agent that is starting. */
  child?: string;
  cwd?: string;
  cwdIsCertain: boolean;
  /** The project's folder, where the host names one that `cd` does not move. */
  root?: string;
  /** Whether an `ask` reaches a person. */
  prompts: boolean;
}

export interface Host {
  /** Undefined for an event that is none of Belay's business. */
  read(payload: Fields, env: Environment): HostEvent | undefined;
  /** What to print, if anything. */
  reply(answer: Answer, payload: Fields): object | undefined;
  settings: {
    /** The user's, or with a folder that project's. */
    file(env: Environment, project?: string): string;
    /** What a file must hold besides its hooks. */
    preamble?: Fields;
    /** By event, the entry that runs this command. */
    entries(command: string, failClosed: boolean): Record<string, Fields>;
    /** What the user still has to do. */
    advice?: string;
  };
}

/** What the hosts are told to wait. The hook's own deadline is shorter. */
export const HOST_TIMEOUT_S = 60;

export const fieldsOf = (value: unknown): Fields => (isFields(value) ? value : {});
export const textOf = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined);

export const lookUp = <T>(table: Record<string, T>, key: unknown): T | undefined =>
  typeof key === "string" && Object.hasOwn(table, key) ? table[key] : undefined;

export function commandOf({ command }: Fields): string {
  if (typeof command !== "string") throw new Error("the host's payload holds no command");
  return command;
}

/** The call of a tool that acts on one file, if `tools` names it. */
export function fileCall(tools: Record<string, FileOp>, tool: unknown, input: Fields): ToolCall | undefined {
  const op = lookUp(tools, tool);
  if (!op) return undefined;
  const path = textOf(input.file_path ?? input.notebook_path ?? input.absolute_path ?? input.path);
  if (!path) throw new Error("the host's payload names no file");
  return { tool: String(tool), files: [{ op, path }] };
}

export function agentOf({ agent_id, agent_type }: Fields): HostEvent["agent"] {
  const id = textOf(agent_id);
  return id ? { id, name: textOf(agent_type) } : undefined;
}

/** A host's search tool, as the command that would read the same files. */
export function searchCall(
  input: Fields,
  paths = [textOf(input.path ?? input.dir_path ?? input.file_path) ?? "."],
): ToolCall {
  const glob = textOf(input.glob ?? input.include_pattern ?? input.include);
  const words = ["rg", "--hidden", ...(glob ? ["--glob", glob] : []), "-e", ".", "--", ...paths];
  return { shell: "bash", command: words.map(shellWord).join(" ") };
}

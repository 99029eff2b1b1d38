import type { Reply } from "../../capture/tool/outcome.ts";
import type { ToolCall } from "../../capture/tool/requests.ts";
import { contentOf } from "../../capture/tool/select.ts";
import type { Message } from "../../capture/tool/upstream.ts";

/** Identical calls this close together are meant as two. */
export const SIDE_BY_SIDE_MS = 1000;

/** How a proxy reaches its server. It chooses among the operator's declarations, and cannot add to them. */
export interface Origin {
  command?: string[];
  url?: string;
  cwd: string;
  cwdIdentity: string;
  /** A digest of each variable that `Terms` names, if it is set. */
  variables: Record<string, string>;
}

export interface Terms {
  variables: string[];
  /** The tools whose before-state is captured. Their calls go one at a time. */
  serial: string[];
}

export interface CallRequest {
  origin: Origin;
  tool: string;
  /** JSON, as the agent wrote it. */
  arguments: string;
  readOnlyHint: boolean;
  /** The results of the calls that a `look` asked for. */
  seen?: unknown[];
}

export type CallAnswer =
  /** With an `action`, the gate has to be told how it ended. */
  | { verdict: "pass"; action?: string; warning?: string }
  | { verdict: "refuse"; message: string }
  /** Make these reads on the agent's connection, and ask again. */
  | { verdict: "look"; calls: ToolCall[] };

export type Ending =
  | ({ how: "answered" } & Reply)
  /** `unsent`: the server never took it. `paused`: it asks for input first. `deferred`: its task is still at work. */
  | { how: "unsent" | "paused" | "deferred" }
  /** `silent`: it was cancelled or timed out. `lost`: the server or the connection went away. */
  | { how: "silent" | "lost" };

/** JSON-RPC's codes for a request that was turned away unread. */
const UNREAD = new Set([-32700, -32600, -32601]);

export function endingOf({ result, error }: Message): Ending {
  if (error && UNREAD.has(error.code ?? 0)) return { how: "unsent" };
  if (result?.resultType === "input_required") return { how: "paused" };
  // A task that cannot be followed.
  if (result?.resultType === "task") return { how: "silent" };
  return { how: "answered", failed: !result || result.isError === true, content: error ?? contentOf(result) };
}

/** The gate as one proxy sees it. */
export interface GateClient {
  terms(origin: Origin): Promise<Terms>;
  admit(call: CallRequest): Promise<CallAnswer>;
  end(action: string, ending: Ending): Promise<unknown>;
}

import type { Pause, Reading } from "./classify/types.ts";

export const SHELL_GATES = ["ask", "deny", "off"] as const;
export type ShellGate = (typeof SHELL_GATES)[number];

/** How much of a command is recorded. */
export const LONGEST_TEXT = 4000;

export interface Speaker {
  host: string;
  conversation: string;
  /** A sub-agent of that conversation. */
  agent?: { id: string; name?: string };
}

/** A tool call that is about to run, as the hook has read it. */
export interface Before extends Speaker {
  event: "before";
  /** The same in the event that follows the call. */
  call: string;
  /** The command, or a line that describes a file tool's call. */
  text: string;
  /** Covers all of a file tool's input. Empty for a command, whose description a model words anew each time. */
  digest: string;
  cwd: string;
  root: string;
  rootIdentity: string;
  reading: Reading;
  /** What BELAY_SHELL_ALLOW lets through. It still counts towards the band. */
  waived: Pick<Reading, "pauses" | "opaque">;
  /** A file tool's call, which writes nothing but the files that it names. */
  narrow: boolean;
  background: boolean;
  shellGate: ShellGate;
  /** Whether the host puts an `ask` to a person. */
  prompts: boolean;
  /** How much longer the hook will wait. */
  patienceMs: number;
}

/** A call that ran without the gate's having seen it. */
export interface Missed extends Speaker {
  event: "missed";
  text: string;
  cause: string;
}

export type HookRequest =
  | Before
  /** `startedAt` is when the tool began, where the host tells: a prompt may have kept it waiting. */
  | (Speaker & { event: "after" | "declined"; call: string; startedAt?: number })
  | Missed
  | (Speaker & { event: "turn-end" | "session-end" })
  /** `child` is the conversation of a sub-agent that has its own. */
  | (Speaker & { event: "subagent"; child: string });

export interface Answer {
  verdict: "pass" | "ask" | "deny";
  /** The reason for an `ask` or a `deny`, or a warning. */
  message?: string;
}

export const PASS: Answer = { verdict: "pass" };

export const pauseReasons = (pauses: readonly Pause[]): string[] => [...new Set(pauses.map(({ reason }) => reason))];

import type { Effect } from "../../../oracle/effect.ts";

export interface CommandContext {
  shell: "bash" | "powershell";
  /** Where the command starts. */
  cwd: string;
  /** False when the host may run the command somewhere other than the `cwd` that it reports. */
  cwdIsCertain: boolean;
  /** The folder whose files Belay can recover. */
  root: string;
  env: Readonly<Record<string, string | undefined>>;
  /** A simple command that matches one of these raises no pause of its own. */
  allow: readonly RegExp[];
  /** Belay's home, key, policy and settings files, and its installation. */
  ownPaths: readonly string[];
  /** Those of them that hold a password, a key or an image, with all beneath. Some are also known by their names. */
  secretPaths?: readonly string[];
}

export type PauseKind =
  /** Changes files or system state beyond the root and the temp folder. */
  | "outside"
  /** Destroys something of which no before-image can be taken. */
  | "no-image"
  /** Changes another system. */
  | "remote"
  /** Approves, reconfigures, stops or goes around Belay. */
  | "belay"
  /** Could not be parsed, or depends on a value that the text does not give. */
  | "unresolved"
  /** Runs code that comes straight from the network. */
  | "network-code";

export interface Pause {
  kind: PauseKind;
  /** A full clause for a person: "rm deletes /etc, which is outside the working directory". */
  reason: string;
  /** The simple command at fault, without its wrappers. Absent unless every word is known. */
  words?: string[];
}

export interface Reading {
  /** True when nothing is written or paused, and nothing opaque runs. */
  readOnly: boolean;
  /** `op` is `select`, `put`, `update`, `delete` or `exec`; `path` is absolute, with links resolved. */
  effects: Effect[];
  pauses: Pause[];
  /** Scripts and programs whose writes cannot be read from the text. */
  opaque: string[];
  /** Clauses for what is too ordinary to pause for, although undo will not take it back. They only lower the band. */
  lasting: string[];
  /** Absolute paths inside the root (or the root itself) that it is known to write, delete or move. */
  touches: string[];
  /** It may also write in the root beyond `touches`, as git does. */
  writesUnnamed: boolean;
  /** It changes a repository with git. With `"only"`, all its unnamed writes are git's, and spare ignored files. */
  git?: "only" | "also";
}

/** What a host's own file tool does: read a file, write it whole, edit it or delete it. */
export type FileOp = "select" | "put" | "update" | "delete";

import type { Intent } from "../../../ledger/actions/journal-intents.ts";
import type { Evidence } from "../../../oracle/assess.ts";
import type { Effect } from "../../../oracle/effect.ts";

/** What a checkpoint covers. */
export interface Scope {
  /** The project's folder, as an absolute path. */
  root: string;
  /** The absolute paths that the action is known to write or remove, each with all that is below it. */
  touches?: readonly string[];
  /** Only `touches` is saved, with no walk of the project. Those paths may lie outside `root`. */
  narrow?: boolean;
  /** A link among `touches` stands for itself alone, and not for what it leads to. */
  literal?: boolean;
}

export interface CheckpointRequest extends Scope {
  /** The id that the action will have in the ledger. */
  action: string;
  /** It may write anywhere in the project. */
  opaque?: boolean;
  /** Restore the images at stake in isolation, and check the result. */
  drill?: boolean;
  /** It goes on after its `finish`, so its action stays open until the session ends or the run is undone. */
  background?: boolean;
  /** It changes a repository with git. With `"only"`, it writes nothing else but `touches`, and spares ignored files. */
  git?: "only" | "also";
  /** Other actions run inside it, and it gets only the changes that none of them accounts for. */
  encloses?: boolean;
}

export interface Taken {
  evidence: Evidence;
  /** For `Gatekeeper.begin`, as it is. Its lease is nobody's to renew, so the pending action can be dropped. */
  intent: Intent & { action: string };
  /** Equal to `stateDigest(scope)` for as long as nothing in the scope changes. */
  stateDigest: string;
}

export interface Finished {
  action: string;
  /** How many files, refs and databases it changed. */
  changes: number;
  effects: Effect[];
}

import type { ActionFilter, Resource } from "../capture/resource.ts";
import type { UndoRequest } from "../capture/undo-plan.ts";
import type { ActionScope } from "../ledger/actions/records.ts";

/** One resource, or the registry of them all. */
export interface Undoable extends Pick<Resource, "sync" | "planUndo" | "applyUndo" | "disconnect"> {
  findActions(filter: ActionFilter, scope: ActionScope): Promise<string[]>;
}

export interface UndoOptions extends Omit<UndoRequest, "runs" | "action" | "captured"> {
  /** A run, a manifest or one action. */
  id: string;
  /** The passkey that signed for its plan. */
  signedBy?: string;
}

export interface Leftovers {
  /** Effects that no resource holds images of, and that stay whatever the undo does. */
  irreversible: { action: string; reasons: string[] }[];
}

import type { UndoRequest } from "../capture/undo-plan.ts";

export interface UndoOptions extends Omit<UndoRequest, "runs" | "action" | "captured"> {
  /** A run, a manifest or one action. */
  id: string;
}

export interface Leftovers {
  /** Effects that no resource holds images of, and that stay whatever the undo does. */
  irreversible: { action: string; reasons: string[] }[];
}

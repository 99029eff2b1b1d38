import { undoOrRedo } from "./undo.ts";

export const command = undoOrRedo("redo")
  .description("take back the undo of a run, a manifest or one action")
  .examples("redo RUN --dry-run", "redo ACTION --yes");

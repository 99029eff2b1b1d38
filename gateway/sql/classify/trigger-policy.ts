import type { TriggerPolicy } from "../../../capture/postgres/undo/trigger-policy.ts";
import type { TableRule } from "../../../policy/tables.ts";

/** Lets an undo ask the classifier about the user's triggers. Most undos meet none, and never load it. */
export const triggerPolicyOf = (tables: () => readonly TableRule[]): TriggerPolicy => ({
  tables,
  async outsideEffect(routine, describe) {
    const [{ Classifier }, { loadParser }] = await Promise.all([import("./classify.ts"), import("./parse.ts")]);
    await loadParser();
    const hazards = await new Classifier(describe).classifyTriggers([routine]);
    return hazards.find(({ kind }) => kind === "outside" || kind === "unknown")?.reason;
  },
});

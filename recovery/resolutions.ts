// Checks a person's choices against the conflicts that they met.
import { Refused, UsageError } from "../base/errors.ts";
import { someOf } from "../base/text.ts";
import { choicesFor } from "../capture/resolutions.ts";
import { type Conflict, conflictId, type UndoPlan } from "../capture/undo-plan.ts";
import type { UndoOptions } from "./undo-options.ts";

export type Checked<Plan> = Omit<Plan, "conflicts"> & {
  conflicts: (Conflict & { id: string })[];
  /** The ids of the resolutions that met no conflict. */
  unusedResolutions: string[];
};

/** Gives each conflict its id, and lists the resolutions that met none. */
export function withIds<Plan extends UndoPlan>(plan: Plan, { resolutions }: UndoOptions): Checked<Plan> {
  const conflicts = plan.conflicts.map((conflict) => ({ id: conflictId(conflict), ...conflict }));
  const met = new Set([...(plan.resolved ?? []), ...conflicts.map(({ id }) => id)]);
  return { ...plan, conflicts, unusedResolutions: [...(resolutions?.keys() ?? [])].filter((id) => !met.has(id)) };
}

/** For a plan of which nothing has been applied. */
export function refuseWrongChoices(plan: Checked<UndoPlan>, { direction, onConflict, resolutions }: UndoOptions): void {
  for (const conflict of plan.conflicts) {
    const [choice, offered] = [resolutions?.get(conflict.id), choicesFor(conflict, direction)];
    if (!choice || offered.includes(choice)) continue;
    const what = [conflict.table, conflict.reason].filter(Boolean).join(": ");
    const wayOut = offered.length > 0 ? `Choose "${offered.join('" or "')}"` : "No choice settles it: mend its cause";
    throw new UsageError(
      `Conflict ${conflict.id} (${what}) does not offer "${choice}", so nothing was changed. ${wayOut}.`,
    );
  }
  // A mistyped id would turn its "keep" into an overwrite.
  if (onConflict === "overwrite" && !plan.blocked && plan.unusedResolutions.length > 0)
    throw new Refused(
      `Nothing was changed: no conflict has the id ${someOf(plan.unusedResolutions)}, and --on-conflict overwrite would discard ` +
        "the work that such a choice was meant for. Correct the resolve file, or leave out --on-conflict and give each conflict a choice.",
    );
}

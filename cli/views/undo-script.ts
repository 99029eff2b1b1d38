import { urlSettingOf } from "../../base/database-settings.ts";
import { counted } from "../../base/text.ts";
import type { UndoOptions } from "../../recovery/undo.ts";
import { extent } from "../../recovery/undo-words.ts";
import { type Plan, planLines } from "./undo.ts";

type ScriptPlan = Plan & { elsewhere: string[] };

/** What a person might take a script to do, and it does not. */
export function outsideLines({ elsewhere, irreversible }: ScriptPlan): string[] {
  const lasting = `What ${counted(irreversible.length, "action")} did without an image is not in the script, and stays.`;
  const outside = `What was done outside the database (${elsewhere.join(", ")}) is not in the script. Once that has run, the same command without --print-sql does the rest.`;
  return [...(elsewhere.length > 0 ? [outside] : []), ...(irreversible.length > 0 ? [lasting] : [])];
}

export function scriptHeader(
  plan: ScriptPlan,
  request: UndoOptions,
  { name, databaseName }: { name: string; databaseName: string },
): string[] {
  const { actions, actionsLeft = 0, conflictCount } = plan;
  const { direction, id } = request;
  return [
    `${direction === "undo" ? "Undoes" : "Redoes"} ${counted(actions, "action")} of ${id} (${extent(plan)}) in database ${databaseName}.`,
    ...(conflictCount > 0 ? [`It skips ${counted(conflictCount, "conflict")}.`] : []),
    ...(actionsLeft > 0 ? [`It leaves ${counted(actionsLeft, "action")} only partly undone.`] : []),
    ...outsideLines(plan),
    "",
    `Run it with psql -f, as the role of ${urlSettingOf(name, "admin")}. It is one transaction, and can run once.`,
    "It changes nothing if a row below has changed since, in any column, or if a lock is not free at once.",
    "It does not disconnect the agent, and leaves what that does from now on.",
    "",
    // Every row is listed further down.
    ...planLines({ ...plan, sample: [] }).filter((line) => !/^… and .* more rows?$/.test(line)),
  ];
}

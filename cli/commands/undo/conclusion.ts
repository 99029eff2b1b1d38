// The last lines of an undo: how it ended, and the commands that go on from there.
import { choicesFor } from "../../../capture/resolutions.ts";
import type { ConflictKind } from "../../../capture/undo-plan.ts";
import type { UndoOptions } from "../../../recovery/undo.ts";
import { ending } from "../../../recovery/undo-words.ts";
import type { Plan } from "../../views/undo.ts";

export type Outcome = Plan & { partial?: boolean };

/** The command that was given, with some of it changed. `resolve` is a file for it if it had none, or null for none. */
export type Rerun = (changes?: Partial<UndoOptions> & { dryRun?: boolean; resolve?: string | null }) => string;

export interface NextStep {
  purpose: string;
  command: string;
}

/** Conflicts of a definition offer no choice of their own, and can be overwritten all the same. */
const OVERWRITABLE = new Set<ConflictKind>(["object-changed", "in-use"]);

/** No later undo can take these back. */
const FINAL = new Set<ConflictKind>(["images-gone", "record-lost"]);

function afterRefusal(
  { conflicts, actions }: Outcome,
  { direction, onConflict }: UndoOptions,
  rerun: Rerun,
): NextStep[] {
  const retry = { purpose: "To try again, once you have mended the cause", command: rerun() };
  if (conflicts.some(({ kind }) => kind === "rejected")) return [retry];
  if (actions === 0) return [];
  // A statement that Postgres refuses, and that the reason quotes, would be refused again.
  const canOverwrite = conflicts.every(
    ({ kind, key, choices, reason }) =>
      choices?.includes("restore") || (OVERWRITABLE.has(kind) && key === null && !reason.includes(", in: ")),
  );
  const offered = new Set(conflicts.flatMap((conflict) => choicesFor(conflict, direction)));
  return [
    conflicts.some(({ reason }) => reason.includes("--exact")) && {
      purpose: "To remove the run's rows from logs too, and fire no trigger",
      command: rerun({ exact: true }),
    },
    direction === "undo" &&
      onConflict !== "skip" && {
        purpose: "To leave the conflicts as they are, and undo the rest",
        command: rerun({ onConflict: "skip" }),
      },
    direction === "undo" && {
      purpose: `To choose for each, put {"CONFLICT_ID": "${[...offered].join('" | "')}"} in the resolve file`,
      command: rerun({ resolve: "choices.json" }),
    },
    canOverwrite &&
      onConflict === "abort" && {
        purpose: "To discard the later changes",
        command: rerun({ onConflict: "overwrite" }),
      },
    direction === "redo" && retry,
  ].filter((step) => step !== false);
}

export function nextSteps(outcome: Outcome, request: UndoOptions, rerun: Rerun): NextStep[] {
  if (outcome.blocked) return afterRefusal(outcome, request, rerun);
  const { applied, actionsLeft, conflicts, conflictCount } = outcome;
  const isLeft =
    conflictCount > 0 ? conflictCount > conflicts.filter(({ kind }) => FINAL.has(kind)).length : actionsLeft;
  if (!applied || !(isLeft || request.selection)) return [];
  const rest = { selection: undefined, onConflict: "abort", resolve: null } as const;
  return [
    { purpose: "To list what is left, with its conflicts", command: rerun({ ...rest, dryRun: true }) },
    { purpose: "To undo that too", command: rerun(rest) },
  ];
}

export const conclusionLines = (
  outcome: Outcome,
  request: UndoOptions,
  next: NextStep[],
  database?: string,
): string[] => [
  ending(outcome, request, database),
  ...next.flatMap(({ purpose, command }) => [`${purpose}:`, `  ${command}`]),
];

// An undo's size and end, in the words of the terminal and the console.
import { counted, printable } from "../base/text.ts";
import type { Resolution, UndoPlan, UndoResult } from "../capture/undo-plan.ts";
import type { UndoOptions } from "./undo-options.ts";

type Asked = Pick<UndoOptions, "direction"> & Partial<Record<"selection" | "since" | "until", unknown>>;

export const RESOLUTIONS: Record<Resolution, string> = {
  keep: "leave it as it is now",
  restore: "put the saved value back, and lose the later change",
  subtract: "take the agent's amount off the present value",
};

/** How many rows, objects and files the plan changes, by noun. */
export function totals({ tables, places = [] }: UndoPlan): Map<string, number> {
  const byNoun = new Map<string, number>();
  const add = (noun: string, count: number) => byNoun.set(noun, (byNoun.get(noun) ?? 0) + count);
  if (places.length === 0) add("row", 0);
  for (const { inserted, updated, deleted } of tables) add("row", inserted + updated + deleted);
  for (const { noun, restored, replaced, removed } of places) add(noun, restored + replaced + removed);
  return byNoun;
}

export const extent = (plan: UndoPlan): string =>
  [...totals(plan)].map(([noun, count]) => counted(count, noun)).join(", ");

export const size = (plan: UndoPlan): string => `${counted(plan.actions, "action")} (${extent(plan)})`;

export function ending(outcome: UndoPlan & Partial<UndoResult>, asked: Asked, database?: string): string {
  const { direction, selection, since, until } = asked;
  const { actions, actionsLeft = 0, applied, blocked, conflictCount, partial } = outcome;
  if (partial) return `Only part of the ${direction} was done; repeating it does the rest.`;
  if (blocked) return `Nothing was changed.${actions === 0 ? ` It can no longer be ${direction}ne.` : ""}`;
  if (actions === 0) {
    const within = selection ? " in that selection" : since || until ? " in that time" : "";
    return `There is nothing to ${direction}${within || (database ? ` in database ${printable(database)}` : "")}.`;
  }
  const skipped =
    conflictCount > 0 ? `, and ${applied ? "skipped" : "skip"} ${counted(conflictCount, "conflict")}` : "";
  const verb = applied ? (actionsLeft === 1 ? "is" : "are") : "would be";
  const left = actionsLeft > 0 ? ` ${counted(actionsLeft, "action")} ${verb} only partly undone.` : "";
  if (!applied) return `This would ${direction} ${size(outcome)}${skipped}.${left} Nothing was changed.`;
  return `${direction === "undo" ? "Undid" : "Redid"} ${size(outcome)}${skipped}.${left}`;
}

import { Failure, messageOf } from "../base/errors.ts";
import { MOST_CONFLICTS, type UndoPlan, type UndoRequest, type UndoResult } from "./undo-plan.ts";

export const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

export function joinPlans(plans: UndoPlan[]): UndoPlan {
  const threats = [...new Set(plans.flatMap((plan) => plan.threats ?? []))];
  const damaged = plans.flatMap((plan) => plan.damaged ?? []);
  return {
    actions: sum(plans.map(({ actions }) => actions)),
    tables: plans.flatMap(({ tables }) => tables),
    places: plans.flatMap(({ places = [] }) => places),
    sample: plans.flatMap(({ sample }) => sample),
    schema: plans.flatMap(({ schema }) => schema),
    notes: plans.flatMap(({ notes }) => notes),
    ...(threats.length > 0 && { threats }),
    ...(damaged.length > 0 && { damaged }),
    conflicts: plans.flatMap(({ conflicts }) => conflicts).slice(0, MOST_CONFLICTS),
    conflictCount: sum(plans.map(({ conflictCount }) => conflictCount)),
    blocked: plans.some(({ blocked }) => blocked),
  };
}

/** Applies the parts of an undo in order, until one is blocked. `join` sums up the results of those that were tried. */
export async function applyInTurn<Result extends UndoResult, Plan>(
  direction: UndoRequest["direction"],
  parts: (() => Promise<Result>)[],
  join: (results: Result[]) => Plan,
): Promise<Plan & Pick<UndoResult, "applied" | "partial">> {
  const results: Result[] = [];
  const begun = () => results.some(({ applied, partial }) => applied || partial);
  for (const apply of parts) {
    const result = await apply().catch((error: unknown) => {
      if (!begun()) throw error;
      throw new Failure(`The ${direction} stopped part of the way: ${messageOf(error)}. Repeat it to finish.`);
    });
    results.push(result);
    if (result.blocked) return { ...join(results), applied: false, ...(begun() && { partial: true }) };
  }
  return { ...join(results), applied: begun() };
}

import { Failure, messageOf } from "../base/errors.ts";
import { MOST_CONFLICTS, type RevertPlan, type UndoPlan, type UndoRequest, type UndoResult } from "./undo-plan.ts";

export const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

/** One entry for each `keyOf`. */
function merged<Entry>(
  entries: Entry[],
  keyOf: (entry: Entry) => unknown[],
  add = (first: Entry, _next: Entry) => first,
) {
  const byKey = new Map<string, Entry>();
  for (const entry of entries) {
    const key = JSON.stringify(keyOf(entry));
    const first = byKey.get(key);
    byKey.set(key, first ? add(first, entry) : entry);
  }
  return [...byKey.values()];
}

export function joinReverts(plans: UndoPlan[]): RevertPlan | undefined {
  const parts = plans.flatMap(({ revert }) => revert ?? []);
  if (parts.length < 2) return parts[0];
  const all = <Key extends keyof RevertPlan>(key: Key) => parts.flatMap<RevertPlan[Key][number]>((part) => part[key]);
  return {
    stamps: merged(all("stamps"), ({ table, column }) => [table, column]),
    logs: merged(
      all("logs"),
      ({ table }) => [table],
      (a, b) => ({
        ...a,
        kept: a.kept + b.kept,
        appended: a.appended === null || b.appended === null ? null : a.appended + b.appended,
      }),
    ),
    triggers: merged(
      all("triggers"),
      ({ table, trigger }) => [table, trigger],
      (a, b) => (a.silenced === null ? a : b),
    ),
    unannounced: merged(
      all("unannounced"),
      ({ table }) => [table],
      (a, b) => ({ ...a, rows: a.rows + b.rows }),
    ),
    locks: merged(all("locks"), ({ table, blocks }) => [table, blocks]),
  };
}

export function joinPlans(plans: UndoPlan[]): UndoPlan {
  const threats = [...new Set(plans.flatMap((plan) => plan.threats ?? []))];
  const damaged = plans.flatMap((plan) => plan.damaged ?? []);
  const steps = sum(plans.map((plan) => plan.steps ?? 0));
  return {
    actions: sum(plans.map(({ actions }) => actions)),
    actionsLeft: sum(plans.map(({ actionsLeft = 0 }) => actionsLeft)),
    ...(steps > 0 && { steps }),
    tables: plans.flatMap(({ tables }) => tables),
    places: plans.flatMap(({ places = [] }) => places),
    revert: joinReverts(plans),
    resolved: plans.flatMap(({ resolved = [] }) => resolved),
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
  parts: Iterable<() => Promise<Result>>,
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

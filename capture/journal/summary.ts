import type { JournalAction, StoredChange } from "../../ledger/actions/journal-changes.ts";
import { MOST_CONFLICTS, type PlaceCount, type RowChange, type UndoPlan } from "../undo-plan.ts";
import type { Driver } from "./driver.ts";
import type { JournalPlan } from "./plan.ts";

const SAMPLED = 10;

export function rowChange(driver: Driver, target: string, from: unknown, to: unknown): RowChange {
  const { place, key } = driver.label(target);
  const [was, becomes] = [driver.values(from), driver.values(to)];
  // A value that only the old state has, such as a bucket's setting, is one that goes.
  const gone = Object.keys(was ?? {}).flatMap((name) => (becomes && !(name in becomes) ? [[name, null]] : []));
  return { table: place, key, from: was, to: becomes && { ...becomes, ...Object.fromEntries(gone) } };
}

/** The actions of which one of these changes is left. */
export function unfinished(actions: JournalAction[], left: StoredChange[]): Set<JournalAction> {
  const ids = new Set(left.map(({ action }) => action));
  return new Set(actions.filter(({ id }) => ids.has(id)));
}

export function summarise(plan: JournalPlan): UndoPlan {
  const { actions, plannedChanges, left, resolved, conflicts, threats, damaged, blocked } = plan;
  const places = new Map<string, PlaceCount>();
  const sample: RowChange[] = [];
  for (const { driver, move } of plannedChanges.filter(({ arrived }) => !arrived)) {
    const { noun, place } = driver.label(move.target);
    const count = places.get(`${noun} ${place}`) ?? { noun, place, restored: 0, replaced: 0, removed: 0 };
    const change = rowChange(driver, move.target, move.current, move.wanted);
    count[change.to === null ? "removed" : change.from === null ? "restored" : "replaced"]++;
    places.set(`${noun} ${place}`, count);
    if (sample.length < SAMPLED) sample.push(change);
  }
  return {
    actions: actions.length,
    actionsLeft: blocked ? 0 : unfinished(actions, left).size,
    resolved,
    tables: [],
    places: [...places.values()],
    sample,
    schema: [],
    notes: [],
    ...(threats.length > 0 && { threats }),
    ...(damaged.length > 0 && { damaged }),
    conflicts: conflicts.slice(0, MOST_CONFLICTS),
    conflictCount: conflicts.length,
    blocked,
  };
}

// A transaction can break a deferred key, change the schema, and only then mend the key. Its undo passes through the same
// state, and cannot alter a table while checks are pending. So it drops the key for that stretch, and adds it again.
import type { Snapshot } from "../schema/recipe.ts";
import { Script } from "../schema/script.ts";
import { inverseOf } from "../schema/stored-inverse.ts";
import type { Place } from "./gather.ts";
import type { SchemaStep } from "./schema-step.ts";

const NOTHING: Snapshot = { recipes: [], fingerprints: {} };
const LAST_STEP = 2 ** 31 - 2;
const BEFORE_ALL_ROWS = -1;

const keysOpenAt = (cut: Place | SchemaStep | undefined): Snapshot =>
  (cut && "inverse" in cut && cut.inverse.openKeys) || NOTHING;

function without(keys: Snapshot, others: Snapshot): Snapshot {
  const isOnlyHere = ({ id }: { id: string }) => !others.recipes.some((recipe) => recipe.id === id);
  return {
    recipes: keys.recipes.filter(isOnlyHere),
    fingerprints: Object.fromEntries(Object.entries(keys.fingerprints).filter(([, one]) => isOnlyHere(one))),
  };
}

const impliedStep = ({ tx, step }: Place, before: Snapshot, after: Snapshot): SchemaStep[] =>
  before.recipes.length + after.recipes.length > 0
    ? [{ tx, step, implied: true, inverse: inverseOf(new Script(), before, after) }]
    : [];

/** Adds the steps that drop and add such keys to `cuts`, which come latest first. */
export function withOpenKeys<Cut extends Place>(cuts: Cut[]): (Cut | SchemaStep)[] {
  return cuts.flatMap((cut, index) => {
    const { tx } = cut;
    const [later, earlier] = [cuts[index - 1], cuts[index + 1]].map((other) => (other?.tx === tx ? other : undefined));
    const open = keysOpenAt(cut);
    return [
      ...impliedStep(later ?? { tx, step: LAST_STEP }, NOTHING, without(open, keysOpenAt(later))),
      cut,
      ...impliedStep(earlier ?? { tx, step: BEFORE_ALL_ROWS }, without(open, keysOpenAt(earlier)), NOTHING),
    ];
  });
}

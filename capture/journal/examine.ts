// Compares one target with what the run left.
import type { StoredChange } from "../../ledger/actions/journal-changes.ts";
import type { Conflict, ConflictKind, UndoRequest } from "../undo-plan.ts";
import type { Driver, Move, Obstacle } from "./driver.ts";

/** What is to become of one target. */
export interface PlannedChange {
  driver: Driver;
  move: Omit<Move, "changes"> & { changes: StoredChange[] };
  /** The identity that the target answers to once it has been moved. */
  standsFor: string;
  /** It already is as wanted, so there is only the record to keep. */
  arrived: boolean;
  /** It was changed by someone else, whose work the move replaces. */
  overwrites: boolean;
}

export function conflictAt({ driver, move }: PlannedChange, { kind, reason }: Omit<Obstacle, "target">): Conflict {
  const { place: table, key } = driver.label(move.target);
  const [first, last] = [move.changes[0], move.changes.at(-1)];
  const values = (state: unknown) => (state === null || state === undefined ? null : driver.values(state));
  return {
    kind,
    reason,
    table,
    key,
    before: values(first?.before),
    agent: values(last?.after),
    current: values(move.current),
  };
}

interface Target {
  driver: Driver;
  target: string;
  changes: StoredChange[];
  known: unknown[];
  aliases: Map<string, string>;
  /** Its present state, where that has just been read. */
  seen?: unknown;
}

interface Examined {
  /** The move that takes back all of its changes, over anyone else's. */
  whole: PlannedChange;
  conflict?: Conflict;
  /** What can be taken back in spite of the conflict. */
  rest?: PlannedChange;
}

export async function examine(
  { driver, target, changes, known, aliases, seen }: Target,
  direction: UndoRequest["direction"],
): Promise<Examined> {
  const identity = (state: unknown) => aliases.get(driver.identity(state)) ?? driver.identity(state);
  const same = (a: unknown, b: unknown) => a !== null && b !== null && identity(a) === identity(b);
  const settles = (left: unknown, found: unknown) => left !== null && (driver.settlesAs?.(left, found) ?? false);
  const current = seen ?? (await driver.observe(target));
  const ends = (span: StoredChange[]) => {
    const [before, after] = [span[0]?.before, span.at(-1)?.after];
    return direction === "undo" ? { from: after, wanted: before } : { from: before, wanted: after };
  };
  async function planOver(span: StoredChange[]): Promise<PlannedChange & { untouched: boolean }> {
    const { from, wanted } = ends(span);
    const move = { target, current, wanted, changes: span, known, direction, position: span.at(-1)?.position ?? 0 };
    // A move that was killed may have landed, with an identity that nobody wrote down.
    const killed = span.some(({ progress }) => progress === "moving");
    // Such a write is taken back even if the target still looks as it is wanted.
    const wasUnseen = settles(from, current);
    const untouched =
      wasUnseen || same(current, from) || (killed && from !== null && (await driver.holds({ ...move, wanted: from })));
    const stays = direction === "redo" && driver.skipsRedo === true;
    const arrived = !wasUnseen && (stays || same(current, wanted) || (!untouched && (await driver.holds(move))));
    return { driver, move, standsFor: identity(wanted), arrived, untouched, overwrites: !untouched && !arrived };
  }

  const whole = await planOver(changes);
  const clash = (kind: ConflictKind, reason: string): Conflict => ({
    ...conflictAt(whole, { kind, reason }),
    choices: ["keep", "restore"],
  });
  const { noun } = driver.label(target);
  // A write whose outcome is still open, and of which nothing shows, may yet land behind the undo's back.
  const mayLand = changes.some(({ after, progress }) => after === null && progress === "applied");
  if (whole.arrived && mayLand)
    return { whole, conflict: clash("outcome-unknown", `a write to the ${noun} got no answer, and may still land`) };
  if (whole.arrived) return { whole };
  // Someone else's write between two of the run's is as much theirs as a later one.
  const follows = (before: unknown, left: unknown) => same(before, left) || settles(left, before);
  const gap =
    direction === "undo"
      ? changes.findLastIndex(({ before }, at) => at > 0 && !follows(before, changes[at - 1]?.after))
      : -1;
  if (whole.untouched && gap < 0) return { whole };

  const inDoubt = (whole.untouched ? changes[gap - 1] : changes.at(-1))?.after === null;
  const when = whole.untouched ? "between two of the run's changes" : "since";
  const conflict = inDoubt
    ? clash("outcome-unknown", `it is not known whether the run or someone else changed the ${noun}`)
    : clash("object-changed", `someone else changed the ${noun} ${when}`);
  const rest = gap > 0 ? await planOver(changes.slice(gap)) : undefined;
  return { whole, conflict, rest: rest?.overwrites ? undefined : rest };
}

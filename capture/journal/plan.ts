import pLimit from "p-limit";
import type { JournalAction, StoredChange } from "../../ledger/actions/journal-changes.ts";
import type { Conflict, UndoRequest } from "../undo-plan.ts";
import type { Driver, Journal, Retention, Move, Obstacle } from "./driver.ts";
import { type OngoingAction, ongoingActions, peekAt } from "./ongoing.ts";

export const SIDE_BY_SIDE = 16;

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

export interface JournalPlan {
  actions: JournalAction[];
  plannedChanges: PlannedChange[];
  /** Changes that a conflict leaves as they are, or for a redo those that the undo had left. */
  left: StoredChange[];
  conflicts: Conflict[];
  threats: string[];
  damaged: string[];
  blocked: boolean;
  /** Actions with changes that are planned for, and not yet on record. */
  ongoing: OngoingAction[];
}

export function grouped<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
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
}

/** Compares one target with what the run left. `planned` is what may be done about it under `onConflict`. */
async function examine(
  { driver, target, changes, known, aliases }: Target,
  { direction, onConflict }: UndoRequest,
): Promise<{ planned?: PlannedChange; conflict?: Conflict }> {
  const identity = (state: unknown) => aliases.get(driver.identity(state)) ?? driver.identity(state);
  const same = (a: unknown, b: unknown) => a !== null && b !== null && identity(a) === identity(b);
  const settles = (left: unknown, found: unknown) => left !== null && (driver.settlesAs?.(left, found) ?? false);
  const current = await driver.observe(target);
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
    const arrived = !wasUnseen && (same(current, wanted) || (!untouched && (await driver.holds(move))));
    return { driver, move, standsFor: identity(wanted), arrived, untouched, overwrites: !untouched && !arrived };
  }

  const whole = await planOver(changes);
  // A write whose outcome is still open, and of which nothing shows, may yet land behind the undo's back.
  const mayLand = changes.some(({ after, progress }) => after === null && progress === "applied");
  if (whole.arrived && mayLand && onConflict !== "overwrite") {
    const reason = `a write to the ${driver.label(target).noun} got no answer, and may still land`;
    return { conflict: conflictAt(whole, { kind: "outcome-unknown", reason }) };
  }
  if (whole.arrived) return { planned: whole };
  // Someone else's write between two of the run's is as much theirs as a later one.
  const follows = (before: unknown, left: unknown) => same(before, left) || settles(left, before);
  const gap =
    direction === "undo"
      ? changes.findLastIndex(({ before }, at) => at > 0 && !follows(before, changes[at - 1]?.after))
      : -1;
  if ((whole.untouched && gap < 0) || onConflict === "overwrite") return { planned: whole };

  const { noun } = driver.label(target);
  const inDoubt = (whole.untouched ? changes[gap - 1] : changes.at(-1))?.after === null;
  const when = whole.untouched ? "between two of the run's changes" : "since";
  const conflict = inDoubt
    ? conflictAt(whole, {
        kind: "outcome-unknown",
        reason: `it is not known whether the run or someone else changed the ${noun}`,
      })
    : conflictAt(whole, { kind: "object-changed", reason: `someone else changed the ${noun} ${when}` });
  const rest = gap > 0 ? await planOver(changes.slice(gap)) : undefined;
  return { conflict, planned: rest?.overwrites ? undefined : rest };
}

async function planTargets(journal: Journal, own: StoredChange[], request: UndoRequest, recorded: StoredChange[]) {
  const [{ ledger, kind }, driver] = [journal, await journal.driver()];
  const inOrder = own.toSorted((a, b) => (driver.sequence?.(a) ?? 0) - (driver.sequence?.(b) ?? 0));
  const byTarget = grouped(inOrder, ({ target }) => target);
  const history = await ledger.journal.historyOf(kind, [...byTarget.keys()]);
  const everyones = grouped(history.changes, ({ target }) => target);
  const aliasesOf = grouped(history.aliases, ({ target }) => target);
  let done = 0;
  const examined = await pLimit(SIDE_BY_SIDE).map(byTarget, ([target, changes]) => {
    request.onProgress?.({ phase: `checking ${driver.label(target).noun}s`, done: done++, total: byTarget.size });
    const known = (everyones.get(target) ?? []).flatMap(({ before, after }) =>
      after === null ? [before] : [before, after],
    );
    const aliases = new Map(aliasesOf.get(target)?.map(({ identity, standsFor }) => [identity, standsFor]));
    return examine({ driver, target, changes, known, aliases }, request);
  });

  const conflicts = examined.flatMap(({ conflict }) => conflict ?? []);
  const damaged: string[] = [];
  const plannedChanges = new Map(
    examined.flatMap(({ planned }) => (planned ? [[planned.move.target, planned] as const] : [])),
  );
  // A move that is left out can stand in the way of another: a file that stays keeps its folder.
  for (let size = -1; size !== plannedChanges.size;) {
    size = plannedChanges.size;
    const moves = [...plannedChanges.values()].flatMap(({ arrived, move }) => (arrived ? [] : [move]));
    for (const obstacle of await driver.obstacles(moves, recorded)) {
      const planned = plannedChanges.get(obstacle.target);
      if (planned) conflicts.push(conflictAt(planned, obstacle));
      const isLoss = obstacle.kind === "images-gone" || obstacle.kind === "record-lost";
      const holder = planned?.move.changes[0]?.action;
      if (isLoss && holder && request.direction === "undo") damaged.push(holder);
      plannedChanges.delete(obstacle.target);
    }
    if (request.onConflict !== "skip") break;
  }
  return { plannedChanges: [...plannedChanges.values()], conflicts, damaged };
}

function lostConflict({ id, images }: JournalAction): Conflict {
  const reason = `the images of action ${id} ${images === "expired" ? "have expired" : "were erased"}`;
  return { kind: "images-gone", reason, table: null, key: null, before: null, agent: null, current: null };
}

function distantConflict(action: JournalAction & { place: string | null }): Conflict {
  if (action.images !== "kept") return lostConflict(action);
  const reason = `action ${action.id} can be reversed only from the home ${action.place}, which has its images`;
  return { ...lostConflict(action), kind: "no-inverse", reason };
}

/** A move needs the image from before its first change. */
function threatsTo(plannedChanges: PlannedChange[], actions: JournalAction[]): Promise<string[]> | undefined {
  const byId = new Map(actions.map((action) => [action.id, action]));
  function retentionOf({ changes: [first] }: Move): Retention | undefined {
    const { at = "", expiresAt } = byId.get(first?.action ?? "") ?? {};
    return expiresAt ? { from: Date.parse(at), until: Date.parse(expiresAt) } : undefined;
  }
  const moves = plannedChanges.flatMap(({ arrived, move }) => (arrived ? [] : [move]));
  return plannedChanges[0]?.driver.threats?.(moves, retentionOf);
}

/** Reads only. The monitor does not peek, since a command that is still at work is no decay. */
export async function planMoves(
  journal: Journal,
  request: UndoRequest,
  peeks = request.direction === "undo" && !request.definitionsOnly,
): Promise<JournalPlan> {
  const [{ ledger, kind }, undoing] = [journal, request.direction === "undo"];
  const inScope = await ledger.journal.actionsIn(kind, request);
  const ids = new Set(inScope.map(({ id }) => id));
  const ongoing = peeks ? (await ongoingActions(journal)).filter(({ action }) => ids.has(action)) : [];
  const peeked = await peekAt(ongoing);
  const all = [...(await ledger.journal.changesIn(kind, request)), ...peeked.changes];
  const due = all.filter(({ progress }) => progress === "moving" || progress === (undoing ? "applied" : "reverted"));
  const started = new Set(due.map(({ action }) => action));
  const open = inScope.filter(({ id, status }) => started.has(id) || (status === "undone") !== undoing);

  const conflicts = open
    .filter(({ images }) => images !== "kept")
    .concat(inScope.filter(({ id }) => peeked.lost.has(id)))
    .map(lostConflict);
  for (const action of await ledger.journal.actionsElsewhere(request, kind))
    if ((action.status === "undone") !== undoing) conflicts.push(distantConflict(action));
  const found = due.length > 0 ? await planTargets(journal, due, request, all) : undefined;
  const plannedChanges = found?.plannedChanges ?? [];
  for (const conflict of found?.conflicts ?? []) conflicts.push(conflict);
  const moved = new Set(plannedChanges.flatMap(({ move }) => move.changes));
  return {
    actions: open.filter(({ images }) => images === "kept"),
    plannedChanges,
    left: undoing ? due.filter((change) => !moved.has(change)) : all.filter(({ progress }) => progress === "skipped"),
    conflicts,
    threats: (undoing && (await threatsTo(plannedChanges, inScope))) || [],
    damaged: [...new Set(found?.damaged)],
    blocked: conflicts.length > 0 && request.onConflict !== "skip",
    ongoing,
  };
}

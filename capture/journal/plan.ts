import pLimit from "p-limit";
import type { JournalAction, StoredChange } from "../../ledger/actions/journal-changes.ts";
import type { ActionStatus } from "../../ledger/actions/records.ts";
import { Resolver } from "../resolutions.ts";
import { actsOn, namesPlace } from "../selection.ts";
import type { Conflict, ConflictKind, UndoRequest } from "../undo-plan.ts";
import type { Journal, Retention, Move } from "./driver.ts";
import { conflictAt, examine, type PlannedChange } from "./examine.ts";
import { type OngoingAction, ongoingActions, peekAt } from "./ongoing.ts";

export const SIDE_BY_SIDE = 16;

export interface JournalPlan {
  actions: JournalAction[];
  plannedChanges: PlannedChange[];
  /** Changes that stay for a later undo, because of a conflict or a selection. */
  left: StoredChange[];
  /** Changes that a person keeps for good, or for a redo those that the undo had kept. */
  kept: StoredChange[];
  resolved: string[];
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

/** Keeping one of these leaves the agent's own change in place, so its action is not done with. */
const BEYOND_REPAIR = new Set<ConflictKind>(["images-gone", "record-lost", "no-inverse"]);

async function planTargets(
  journal: Journal,
  own: StoredChange[],
  request: UndoRequest,
  recorded: StoredChange[],
  resolver: Resolver,
) {
  const [{ ledger, kind }, driver] = [journal, await journal.driver()];
  const inOrder = own.toSorted((a, b) => (driver.sequence?.(a) ?? 0) - (driver.sequence?.(b) ?? 0));
  const byTarget = grouped(inOrder, ({ target }) => target);
  const history = await ledger.journal.historyOf(kind, [...byTarget.keys()]);
  const everyones = grouped(history.changes, ({ target }) => target);
  const aliasesOf = grouped(history.aliases, ({ target }) => target);
  const left = new Map([...byTarget].map(([target, changes]) => [target, changes.at(-1)?.after ?? null]));
  // A listing may lag or leave a key out, so a plan that will be applied asks for each target.
  const seen = request.definitionsOnly ? await driver.observeMany?.(left) : undefined;
  let done = 0;
  const examined = await pLimit(SIDE_BY_SIDE).map(byTarget, ([target, changes]) => {
    request.onProgress?.({ phase: `checking ${driver.label(target).noun}s`, done: done++, total: byTarget.size });
    const known = (everyones.get(target) ?? []).flatMap(({ before, after }) =>
      after === null ? [before] : [before, after],
    );
    const aliases = new Map(aliasesOf.get(target)?.map(({ identity, standsFor }) => [identity, standsFor]));
    return examine({ driver, target, changes, known, aliases, seen: seen?.get(target) }, request.direction);
  });

  const conflicts: Conflict[] = [];
  const damaged: string[] = [];
  const kept = new Set<StoredChange>();
  const plannedChanges = new Map<string, PlannedChange>();
  function leave({ move }: PlannedChange, conflict: Conflict): void {
    if (resolver.choiceFor(conflict) !== "keep") conflicts.push(conflict);
    else if (!BEYOND_REPAIR.has(conflict.kind)) for (const change of move.changes) kept.add(change);
  }
  const byDefault = request.onConflict === "overwrite" ? "restore" : undefined;
  for (const { whole, conflict, rest } of examined) {
    const stands = conflict && (resolver.choiceFor(conflict) ?? byDefault) !== "restore";
    if (stands) leave(whole, conflict);
    const planned = stands ? rest : whole;
    if (planned) plannedChanges.set(planned.move.target, planned);
  }
  // A move that is left out can stand in the way of another: a file that stays keeps its folder.
  for (let size = -1; size !== plannedChanges.size;) {
    size = plannedChanges.size;
    const moves = [...plannedChanges.values()].flatMap(({ arrived, move }) => (arrived ? [] : [move]));
    for (const obstacle of await driver.obstacles(moves, recorded)) {
      const planned = plannedChanges.get(obstacle.target);
      if (planned) leave(planned, conflictAt(planned, obstacle));
      const isLoss = obstacle.kind === "images-gone" || obstacle.kind === "record-lost";
      const holder = planned?.move.changes[0]?.action;
      if (isLoss && holder && request.direction === "undo") damaged.push(holder);
      plannedChanges.delete(obstacle.target);
    }
    if (conflicts.length > 0 && request.onConflict !== "skip") break;
  }
  return { plannedChanges: [...plannedChanges.values()], conflicts, damaged, kept };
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

async function selectedChanges(journal: Journal, due: StoredChange[], tables?: string[]): Promise<StoredChange[]> {
  if (!tables || due.length === 0) return due;
  const driver = await journal.driver();
  return due.filter(({ target }) => tables.some((name) => namesPlace(name, driver.label(target).place)));
}

/** For actions whose changes cannot be read, so that only their records say where they were. */
async function selectedActions<One extends JournalAction>(
  { ledger }: Journal,
  actions: One[],
  tables?: string[],
): Promise<One[]> {
  if (!tables) return actions;
  const selected: One[] = [];
  for (const action of actions) {
    const { effects = [] } = (await ledger.action(action.id)) ?? {};
    if (effects.some((effect) => tables.some((name) => actsOn(effect, name)))) selected.push(action);
  }
  return selected;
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
  const { tables } = request.selection ?? {};
  const selected = await selectedChanges(journal, due, tables);
  const started = new Set(selected.map(({ action }) => action));
  const isDue = (status: ActionStatus) => status === "partly-undone" || (status === "undone") !== undoing;
  const open = inScope.filter(({ id, status }) => started.has(id) || isDue(status));

  const lost = open.filter(({ images }) => images !== "kept").concat(inScope.filter(({ id }) => peeked.lost.has(id)));
  const distant = (await ledger.journal.actionsElsewhere(request, kind)).filter(({ status }) => isDue(status));
  const resolver = new Resolver(request);
  const unread = resolver.unkept([
    ...(await selectedActions(journal, lost, tables)).map(lostConflict),
    ...(await selectedActions(journal, distant, tables)).map(distantConflict),
  ]);
  const found = selected.length > 0 ? await planTargets(journal, selected, request, all, resolver) : undefined;
  const plannedChanges = found?.plannedChanges ?? [];
  const conflicts = unread.concat(found?.conflicts ?? []);
  const moved = new Set(plannedChanges.flatMap(({ move }) => move.changes));
  const unmoved = due.filter((change) => !moved.has(change));
  // An undo that was killed after its last write has left only the status to set.
  const reverted = all.filter(({ progress }) => progress === "reverted");
  const begun = new Set((await selectedChanges(journal, reverted, tables)).map(({ action }) => action));
  const isSelected = ({ id, status }: JournalAction) => started.has(id) || (status === "committed" && begun.has(id));
  return {
    actions: open.filter((action) => action.images === "kept" && (!tables || isSelected(action))),
    plannedChanges,
    left: unmoved.filter((change) => !found?.kept.has(change)),
    kept: undoing
      ? unmoved.filter((change) => found?.kept.has(change))
      : all.filter(({ progress }) => progress === "skipped"),
    resolved: resolver.resolved,
    conflicts,
    threats: (undoing && (await threatsTo(plannedChanges, inScope))) || [],
    damaged: [...new Set(found?.damaged)],
    blocked: conflicts.length > 0 && request.onConflict !== "skip",
    ongoing,
  };
}

// An undo that needs more locks than the lock table has room for commits in steps. This works out where they end.
import type { UndoPlan } from "../../undo-plan.ts";
import { rowsOf } from "../query.ts";
import { isColumn } from "../schema/recipe.ts";
import type { Inverse } from "../schema/stored-inverse.ts";
import { lockRoom, LOCKS_OF_A_TABLE, type Written, writtenTables } from "./lock-table.ts";
import type { SchemaStep } from "./schema-step.ts";
import type { Choice, Step } from "./workspace.ts";

/** About how many locks each object takes, by its OID or address. */
type Locks = Map<number | string, number>;

/** The least that can commit by itself: an action, or what lies between two of its schema changes. */
interface Piece extends Pick<Step, "after" | "before"> {
  tx: string;
  locks: Locks;
}

interface ActionWrites {
  tx: string;
  writes: { step: number; layout: string }[];
}

/** A table goes with its two types, its TOAST table and index, and Belay's triggers. A foreign key goes with its triggers. */
const LOCKS_TO_DROP: Record<string, number | undefined> = { table: 8, "materialized view": 8, view: 4, type: 2 };
const LOCKS_OF_A_KEY = 4;
const LOCKS_TO_REFRESH = 10;

function locksOfInverse({ scope, before, after, beforeRows, afterRows, refreshes = [] }: Inverse): Locks {
  const locks: Locks = new Map(scope.filter((address) => !isColumn(address)).map((address) => [address, 1]));
  for (const address of Object.keys({ ...before, ...after }))
    if (!isColumn(address)) locks.set(address, LOCKS_TO_DROP[String(JSON.parse(address)[0])] ?? 1);
  for (const { name } of refreshes) locks.set(name, LOCKS_TO_REFRESH);
  for (const { sql } of [...beforeRows, ...afterRows].flat()) {
    if (/ drop constraint | FOREIGN KEY /.test(sql)) locks.set(sql, LOCKS_OF_A_KEY);
    // A rewrite makes new files, and a default is an object of its own.
    else if (/ alter column \S+ type /.test(sql)) locks.set(sql, LOCKS_OF_A_TABLE);
    else if (/ (drop column|(set|drop) default)\b/.test(sql)) locks.set(sql, 1);
  }
  return locks;
}

const locksOfRows = ({ layout, oid, locked }: Written): Locks =>
  oid === null ? new Map([[layout, LOCKS_OF_A_TABLE]]) : new Map(locked.map((relation) => [relation, 1]));

/** Counts each object once. */
class Tally {
  readonly locks: Locks = new Map();
  total = 0;

  constructor(all: Locks[] = []) {
    for (const locks of all) this.add(locks);
  }

  add(locks: Locks): void {
    for (const [object, count] of locks) {
      const more = count - (this.locks.get(object) ?? 0);
      if (more <= 0) continue;
      this.locks.set(object, count);
      this.total += more;
    }
  }
}

const totalOf = (pieces: Piece[]): number => new Tally(pieces.map(({ locks }) => locks)).total;

/** Latest first. `changes` are the action's own. */
function piecesOf({ tx, writes }: ActionWrites, changes: SchemaStep[], rows: Map<string, Locks>, mayCut: boolean) {
  // Nothing can commit while a deferred key is broken.
  const cuts = mayCut && !changes.some(({ inverse }) => inverse.openKeys) ? changes.map(({ step }) => step) : [];
  const lastStep = [...writes, ...changes].reduce((last, { step }) => Math.max(last, step), 0);
  const ends = [...cuts.filter((step) => step >= 0 && step < lastStep), undefined];
  return ends.map((after, index): Piece => {
    const last = ends[index - 1];
    const isWithin = ({ step }: { step: number }) => step > (after ?? -Infinity) && step <= (last ?? Infinity);
    const { locks } = new Tally([
      ...writes.filter(isWithin).flatMap(({ layout }) => rows.get(layout) ?? []),
      ...changes.filter(isWithin).map(({ inverse }) => locksOfInverse(inverse)),
    ]);
    return { tx, after, before: last === undefined ? undefined : last + 1, locks };
  });
}

export class Steps {
  /** How many pieces have been committed. */
  #done = 0;
  /** How many locks to aim at in a step. */
  #size: number;

  private constructor(
    private readonly pieces: Piece[],
    private readonly room: number,
    needed: number,
  ) {
    // Half, since the locks are only estimated, and others may come to need more.
    this.#size = needed <= room ? Infinity : room / 2;
  }

  /** Undefined for an undo that is one transaction in any case. */
  static async of({ client, request }: Choice, changes: SchemaStep[]): Promise<Steps | undefined> {
    if (request.selection) return undefined;
    const rows = new Map((await writtenTables(client)).map((table) => [table.layout, locksOfRows(table)]));
    const needed = new Tally([...rows.values(), ...changes.map(({ inverse }) => locksOfInverse(inverse))]).total;
    // A schema change can lock much more than it names.
    const room = await lockRoom(client, changes.length > 1 ? Infinity : needed);
    if (needed <= room && changes.length <= 1) return undefined;

    const byAction = new Map<string, SchemaStep[]>();
    for (const change of changes) byAction.set(change.tx, [...(byAction.get(change.tx) ?? []), change]);
    // A redo takes back undos, each of which was one transaction.
    const pieces = (await rowsOf<ActionWrites>(client, "undo/action-writes")).flatMap((action) =>
      piecesOf(action, byAction.get(action.tx) ?? [], rows, request.direction === "undo"),
    );
    return new Steps(pieces, room, needed);
  }

  /** Of those that are still to come. */
  get count(): number {
    let count = 0;
    for (let from = this.#done; from < this.pieces.length; from = this.#endOfStep(from)) count++;
    return count;
  }

  get next(): Omit<Step, "staleViews"> | undefined {
    const end = this.#endOfStep(this.#done);
    const pieces = this.pieces.slice(this.#done, end);
    if (pieces.length === 0) return undefined;
    return {
      actions: [...new Set(pieces.map(({ tx }) => tx))],
      after: pieces.at(-1)?.after,
      before: pieces[0]?.before,
      isLast: end === this.pieces.length,
    };
  }

  /** Undefined where the next step cannot be made smaller, and has to take what it needs. */
  get roomToKeep(): number | undefined {
    return this.#endOfStep(this.#done) > this.#done + 1 && this.#size >= 1 ? this.room : undefined;
  }

  /** The next step has turned out to need more locks than there is room for. */
  shrink(): void {
    const pieces = this.pieces.slice(this.#done, this.#endOfStep(this.#done));
    this.#size = Math.min(this.#size, totalOf(pieces)) / 2;
  }

  advance(): void {
    this.#done = this.#endOfStep(this.#done);
  }

  #endOfAction(from: number): number {
    let end = from + 1;
    while (this.pieces[end]?.before !== undefined) end++;
    return end;
  }

  /** A step is some whole actions, or else a part of one that would not fit by itself. */
  #endOfStep(from: number): number {
    const { pieces } = this;
    if (from === pieces.length) return from;
    const actionEnd = this.#endOfAction(from);
    const isTooLarge = () => actionEnd > from + 1 && totalOf(pieces.slice(from, actionEnd)) > 2 * this.#size;
    const isCut = pieces[from]?.before !== undefined || isTooLarge();
    const limit = isCut ? actionEnd : pieces.length;
    const tally = new Tally();
    let end = from;
    while (end < limit) {
      const [next, earlier] = [isCut ? end + 1 : this.#endOfAction(end), tally.total];
      for (const { locks } of pieces.slice(end, next)) tally.add(locks);
      // What locks nothing more may as well come along.
      if (end > from && tally.total > Math.max(this.#size, earlier)) break;
      end = next;
    }
    return end;
  }
}

/** `count` is how many transactions the undo takes. */
export function withSteps<Plan extends UndoPlan>(plan: Plan, count = 1): Plan {
  if (count <= 1) return plan;
  const note = `it needs more locks than Postgres's lock table has room for, so it commits in steps, ${count} in all. If it is stopped part of the way, repeating it does the rest`;
  return { ...plan, steps: count, notes: [note, ...plan.notes] };
}

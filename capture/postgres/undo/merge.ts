import type { ConflictKind, Resolution } from "../../undo-plan.ts";
import type { Row } from "../images/row-text.ts";

/** What one step made of one row. Null is no row. */
export interface RowEdit {
  before: Row | null;
  after: Row | null;
  /** The columns that it changed by adding or subtracting. */
  deltas: ReadonlySet<number>;
  /** When its action committed, in seconds. */
  at: number;
}

export interface MergeRules {
  /** The columns to compare. The rest are generated, or have no known value in the images. */
  columns: readonly { index: number; name: string; optional: boolean }[];
  /** `current - (after - before)`, or null where that has no value. */
  shift(column: number, current: string, before: string, after: string): Promise<string | null>;
  /** Whether `shift` works for this column. */
  isAmount(column: number): boolean;
  /** Whether another run has set the cell since then, other than by adding to it. */
  wasAssigned(column: number, since: number): Promise<boolean>;
  /** What to do with a cell in conflict. Only `restore` settles a conflict of the whole row. */
  choice?: Resolution;
  onKept?(column: string): void;
}

export type Merged = { row: Row | null } | { conflict: ConflictKind; reason: string; subtractable?: boolean };

/** Takes a row's steps back, latest first, and keeps what others did to it in between and since. */
export class RowMerge {
  #outcome: Merged;
  /** Steps with no one else's change between them count as one, so what the agent itself reversed is no conflict. */
  #stretch: RowEdit | undefined;

  constructor(
    current: Row | null,
    private readonly rules: MergeRules,
  ) {
    this.#outcome = { row: current };
  }

  async takeBack(step: RowEdit): Promise<void> {
    if (this.#stretch && this.#same(step.after, this.#stretch.before)) {
      this.#stretch = this.#joined(step, this.#stretch);
      return;
    }
    await this.finish();
    this.#stretch = step;
  }

  async finish(): Promise<Merged> {
    if (this.#stretch && "row" in this.#outcome) this.#outcome = await this.#reverse(this.#stretch, this.#outcome.row);
    this.#stretch = undefined;
    return this.#outcome;
  }

  #differing(a: Row, b: Row): MergeRules["columns"] {
    return this.rules.columns.filter(
      ({ index, optional }) => a[index] !== b[index] && !(optional && (a[index] === null || b[index] === null)),
    );
  }

  #same(a: Row | null, b: Row | null): boolean {
    return a && b ? this.#differing(a, b).length === 0 : a === b;
  }

  #joined(earlier: RowEdit, later: RowEdit): RowEdit {
    const onlyShifts = ({ before, after, deltas }: RowEdit, index: number): boolean =>
      before !== null && after !== null && (deltas.has(index) || before[index] === after[index]);
    const deltas = [...earlier.deltas, ...later.deltas].filter(
      (index) => onlyShifts(earlier, index) && onlyShifts(later, index),
    );
    return { before: earlier.before, after: later.after, deltas: new Set(deltas), at: earlier.at };
  }

  async #reverse(edit: RowEdit, current: Row | null): Promise<Merged> {
    const { before, after } = edit;
    if (this.#same(before, after)) return { row: current };
    if (before && after && current) return this.#reverseCells(before, after, current, edit);
    if (this.#same(current, before)) return { row: current };
    if (this.rules.choice === "restore" || this.#same(current, after)) return { row: before };

    // A missing row may have been deleted, or moved to another key with the agent's values still in it.
    if (!current) return { conflict: "row-gone", reason: "the row was deleted since, or its key was changed" };
    if (!after) return { conflict: "key-taken", reason: "another row has taken its key" };
    const edited = this.#differing(current, after).map(({ name }) => name);
    return { conflict: "row-edited", reason: `the row that the run added was edited since (${edited.join(", ")})` };
  }

  async #reverseCells(before: Row, after: Row, current: Row, { deltas, at }: RowEdit): Promise<Merged> {
    const { rules } = this;
    const row = [...current];
    const clashes: { reason: string; subtractable: boolean }[] = [];
    for (const { index, name } of rules.columns) {
      const [was, left, is] = [before[index] ?? null, after[index] ?? null, current[index] ?? null];
      if (was === left) continue;
      const isAmount = rules.isAmount(index) && was !== null && left !== null && is !== null;
      const isDelta = isAmount && deltas.has(index);
      if (is === left || (is === was && !isDelta)) {
        row[index] = was;
        continue;
      }

      let reason: string | undefined = `${name} was set again since`;
      // Either someone took the amount back, or others' amounts happen to add up to its opposite.
      if (isDelta && is === was) reason = `${name} is back at its old value, so someone may have corrected it already`;
      else if (isDelta) reason = (await rules.wasAssigned(index, at)) ? `another run has set ${name} since` : undefined;
      const shifted = isAmount ? await rules.shift(index, is, was, left) : null;
      if (shifted !== null && (reason === undefined || rules.choice === "subtract")) row[index] = shifted;
      else if (rules.choice === "restore") row[index] = was;
      else if (rules.choice === "keep") rules.onKept?.(name);
      else clashes.push({ reason: reason ?? `${name} was set again since`, subtractable: shifted !== null });
    }
    if (clashes.length === 0) return { row };
    return {
      conflict: "cell-rewritten",
      reason: clashes.map(({ reason }) => reason).join("; "),
      subtractable: clashes.every(({ subtractable }) => subtractable),
    };
  }
}

import type { Assignment, Classification } from "../classify/types.ts";

type Assignments = Classification["assignments"];

type Use = Omit<Assignment, "relation">;

const overlap = (deltas: string[], others: Use["others"]): boolean =>
  deltas.some((name) => others === "all" || others.includes(name));

const union = (some: string[], more: string[]): string[] => [...new Set([...some, ...more])];

/**
 * Images do not say which statement made them, only which step. A transaction starts a new step whenever it would
 * otherwise both add to a column and assign it, so that within a step a column is a delta in every image or in none.
 */
export class Steps {
  readonly #uses: Map<number, Use>[] = [new Map()];
  #opaque = false;
  #mustAdvance = false;

  /** The step's number lives in a setting on the server, which the last statement may have put back or reset. */
  disturb(): void {
    this.#mustAdvance ||= this.#uses.length > 1;
  }

  /** What comes next must not share a step with what came before. */
  cut(): void {
    this.#mustAdvance = true;
  }

  /** The number that the next new step will have. */
  get next(): number {
    return this.#uses.length;
  }

  /** Starts a step that one statement has to itself. The server moves on from it without being told. */
  isolate(): number {
    this.#uses.push(new Map(), new Map());
    this.#mustAdvance = true;
    return this.#uses.length - 2;
  }

  advancesFor(assignments: Assignments): boolean {
    return this.#mustAdvance || this.#clashes(assignments);
  }

  /** Notes a statement that is about to run. Returns a step's number if the server has to be told of a new one. */
  enter(assignments: Assignments): number | undefined {
    const advances = this.advancesFor(assignments);
    if (advances) {
      this.#uses.push(new Map());
      this.#mustAdvance = this.#opaque = false;
    }
    if (assignments === "unknown") this.#opaque = true;
    else for (const assignment of assignments) this.#add(assignment);
    return advances ? this.#uses.length - 1 : undefined;
  }

  deltas(step: number, relation: number): string[] {
    return this.#uses[step]?.get(relation)?.deltas ?? [];
  }

  #clashes(assignments: Assignments): boolean {
    const uses = this.#uses.at(-1) ?? new Map<number, Use>();
    if (assignments === "unknown") return [...uses.values()].some(({ deltas }) => deltas.length > 0);
    return assignments.some(({ relation, deltas, others }) => {
      const use = uses.get(relation);
      return (
        (this.#opaque && deltas.length > 0) || (use && (overlap(deltas, use.others) || overlap(use.deltas, others)))
      );
    });
  }

  #add({ relation, deltas, others }: Assignment): void {
    const uses = this.#uses.at(-1);
    const use = uses?.get(relation);
    if (!use) return void uses?.set(relation, { deltas, others });
    use.deltas = union(use.deltas, deltas);
    use.others = others === "all" || use.others === "all" ? "all" : union(use.others, others);
  }
}

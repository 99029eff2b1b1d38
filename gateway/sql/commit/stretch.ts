import type { Fact } from "../classify/syntax/facts.ts";
import type { PlainDdl } from "../classify/syntax/plain-ddl.ts";

/** Dropping a table takes more locks than making it did, and a step's drill holds them all at once. */
const MOST_STATEMENTS = 32;

/** A new column, view, function, enum or sequence fits among additions and alterations alike. */
const setsKind = (form: PlainDdl): boolean => form.is !== "addition" || form.locksLightly === true;

function renamed(form: PlainDdl, facts: Fact[]): string[] {
  const table = facts.find((fact) => fact.is === "change")?.object.name;
  return form.is === "renaming" ? (form.columns ?? []).map((column) => `${table}.${column}`) : [];
}

/** Decides which plain statements in a row can be one step. */
export class Stretch {
  /** The names of the tables that it has made. */
  readonly #made = new Set<string | undefined>();
  readonly #renamed = new Set<string>();
  #statements = 0;
  /** Only the undo of an addition takes locks that its statement did not, and whether it is drilled goes by that. */
  #kind: PlainDdl["is"] | undefined;

  get onlyAdds(): boolean {
    return (this.#kind ?? "addition") === "addition";
  }

  takes(form: PlainDdl, facts: Fact[]): boolean {
    if (this.#statements === MOST_STATEMENTS) return false;
    // A table is described as it was before the step, or as new, and never as both.
    if (form.is === "addition" && form.columnTypes && this.#made.has(form.to?.name)) return false;
    // What is described after a renaming has the new name in it, and an undo cannot swap two names.
    if (form.is === "renaming" || this.#kind === "renaming")
      return form.is === this.#kind && !renamed(form, facts).some((name) => this.#renamed.has(name));
    return !setsKind(form) || (this.#kind ?? form.is) === form.is;
  }

  add(form: PlainDdl, facts: Fact[]): void {
    this.#statements++;
    if (form.is === "addition") this.#made.add(form.makes);
    for (const name of renamed(form, facts)) this.#renamed.add(name);
    if (setsKind(form)) this.#kind = form.is;
  }
}

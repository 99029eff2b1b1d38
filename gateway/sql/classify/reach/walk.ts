import type { Answer, Catalog, Path, Question, Routine, Topic } from "../catalog.ts";
import type { Scratch } from "../scratch.ts";
import { display, type Fact, type Name, type Redefinition } from "../syntax/facts.ts";
import { WalkResult } from "./result.ts";

/** Where a piece of code runs. */
export interface Scope {
  /** The row effects of rules and triggers are left to be measured. A policy's own reads are not the agent's. */
  mode: "statement" | "policy" | "rule" | "trigger";
  /** Inside a routine or a block, where earlier code may have changed the search path. */
  nested: boolean;
  path?: Path;
  /** The text was printed by the catalog, which qualifies every name outside pg_catalog. */
  printed?: boolean;
  /** Under a plain EXPLAIN. */
  planned?: boolean;
  /** Temporary tables that the enclosing block has certainly created by now. */
  temporaries?: ReadonlySet<string>;
  /** Whose text this is, if not the statement's own: a routine's, or that of a view, a rule, a cursor or the like. */
  source?: Routine | "stored";
  /** The role that a security definer runs it as. */
  role?: string;
}

/** `planned`: what the text cannot show may be left to a probe. `done`: that has run to its end, and its facts follow. */
export type Probing = "never" | "planned" | "done";

export const TOP: Scope = { mode: "statement", nested: false };

const PRINTED_PATH = ["pg_catalog"];

/** One pass over everything that a statement reaches. */
export class Walk {
  readonly result = new WalkResult();
  /** Names that code already passed has put new code behind, or moved. */
  readonly redefined = new Map<string, "code" | "renaming">();
  /** For each of those names, what using it runs. Undefined stands for code that is not known. */
  readonly #newCode = new Map<string, Redefinition["runs"][]>();
  /** By question, how run-time SQL could act outside the transaction. */
  readonly means = new Map<string, string | undefined>();
  readonly standardStrings: boolean;
  readonly #catalog: Catalog;
  readonly #addedSchemas: Set<string>;
  readonly #visited = new Set<string>();

  constructor(
    catalog: Catalog,
    addedSchemas: Set<string>,
    standardStrings: boolean,
    readonly scratch: Scratch,
    /** The roles that Belay logs in as. */
    readonly ownRoles: readonly string[],
    /** Handed in, because each kind of fact leads to code that has facts of every kind. */
    private readonly followFact: (fact: Fact, scope: Scope, walk: Walk) => unknown,
    readonly probing: Probing = "never",
  ) {
    this.#catalog = catalog;
    this.#addedSchemas = addedSchemas;
    this.standardStrings = standardStrings;
  }

  follow(facts: readonly Fact[], scope: Scope): void {
    for (const fact of facts) this.followFact(fact, scope, this);
  }

  /** A walk over code that the statement may never reach, whose findings are kept apart. */
  aside(): Walk {
    const { standardStrings, scratch, ownRoles, followFact } = this;
    const aside = new Walk(
      this.#catalog,
      this.#addedSchemas,
      standardStrings,
      scratch,
      ownRoles,
      followFact,
      "planned",
    );
    for (const [question, means] of this.means) aside.means.set(question, means);
    return aside;
  }

  /** Undefined when there is no answer to go on: one is on its way, or the hazard has been noted. */
  ask<T extends Topic>(topic: T, question: Question<T> & Partial<Name>): Answer<T> | undefined {
    const answer = this.#catalog.ask(topic, question);
    if (answer === null) {
      const { schema, name = "its code" } = question;
      this.result.hazard("unknown", `the catalog could not be read for ${display({ schema, name })}`);
    }
    return answer ?? undefined;
  }

  /** A change of path outlives the routine that makes it, so it counts for all nested code, before it or after. */
  addSchemas(schemas: string[]): void {
    for (const schema of schemas) this.#addedSchemas.add(schema);
  }

  locate({ schema, name }: Name, { path, printed, nested }: Scope): Name & { path: Path } {
    if (schema !== undefined) return { schema, name, path: undefined };
    if (printed) return { name, path: PRINTED_PATH };
    if (!nested || this.#addedSchemas.size === 0) return { name, path };
    return { name, path: [...(path ?? ["$session"]), ...this.#addedSchemas] };
  }

  isFirstVisit(what: string, { mode, nested, path, planned, role }: Scope): boolean {
    const key = `${what} ${mode} ${nested} ${planned} ${role} ${JSON.stringify(path)}`;
    return !this.#visited.has(key) && Boolean(this.#visited.add(key));
  }

  redefine({ name, by, runs }: Redefinition): void {
    this.redefined.set(name, by);
    const earlier = this.#newCode.get(name) ?? [];
    if (!earlier.includes(runs)) this.#newCode.set(name, [...earlier, runs]);
  }

  /** The catalog describes a name as it was before the statement began. */
  use(name: Name, scope: Scope): void {
    const inMovedSchema = this.redefined.get(name.schema ?? "") === "renaming";
    const definitions = inMovedSchema ? [undefined] : (this.#newCode.get(name.name) ?? []);
    for (const [index, runs] of definitions.entries()) {
      const reason = `it uses ${display(name)} after redefining it in the same block`;
      if (!runs) this.follow([{ is: "run-time-sql", reason }], scope);
      else if (this.isFirstVisit(`new ${name.name} ${index}`, scope)) {
        const mode = scope.mode === "trigger" ? "trigger" : runs.mode;
        this.follow(runs.facts, { mode, nested: true, path: scope.path, source: scope.source, role: scope.role });
      }
    }
  }
}

import type { Answer, Catalog, Path, Question, Topic } from "../catalog.ts";
import type { Scratch } from "../scratch.ts";
import { display, type Fact, type Name } from "../syntax/facts.ts";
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
}

export const TOP: Scope = { mode: "statement", nested: false };

const PRINTED_PATH = ["pg_catalog"];

/** One pass over everything that a statement reaches. */
export class Walk {
  readonly result = new WalkResult();
  /** Names that code already passed has put new code behind, or moved. */
  readonly redefined = new Map<string, "code" | "renaming">();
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
  ) {
    this.#catalog = catalog;
    this.#addedSchemas = addedSchemas;
    this.standardStrings = standardStrings;
  }

  follow(facts: readonly Fact[], scope: Scope): void {
    for (const fact of facts) this.followFact(fact, scope, this);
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

  isFirstVisit(what: string, { mode, nested, path, planned }: Scope): boolean {
    const key = `${what} ${mode} ${nested} ${planned} ${JSON.stringify(path)}`;
    return !this.#visited.has(key) && Boolean(this.#visited.add(key));
  }

  /** The catalog describes a name as it was before the statement began. */
  use(name: Name): void {
    if (!this.redefined.has(name.name) && this.redefined.get(name.schema ?? "") !== "renaming") return;
    this.result.hazard("unknown", `it uses ${display(name)} after redefining it in the same block`);
  }
}

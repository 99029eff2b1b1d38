import type { Effect, Hazard, HazardKind, TableName } from "../../../../oracle/effect.ts";
import type { Table } from "../catalog.ts";
import { display, hasHole, type Fact, type Name } from "../syntax/facts.ts";
import type { Classification, ProbeRequest } from "../types.ts";
import { Assignments } from "./assignments.ts";

type Flag =
  Extract<Fact, { is: "flag" }>["flag"] | "needs-arming" | "names-nothing" | "writes-scratch" | "switches-indexes";

const KINDS = ["read", "session", "write"] as const;

const NOUNS: Record<string, string> = {
  v: "view",
  m: "materialized view",
  f: "foreign table",
  S: "sequence",
  i: "index",
  I: "index",
  c: "type",
};

export const nameOfTable = ({ schema, name }: Table): TableName => ({ schema, name });

export const subjectOf = (table: Table): string => `${NOUNS[table.kind] ?? "table"} ${display(table)}`;

/** The part of an effect that says which table it is on. */
export function onTable(table: Table, through: TableName[] = []): Pick<Effect, "subject" | "table" | "parents"> {
  const parents = [...table.parents, ...through];
  return { subject: subjectOf(table), table: nameOfTable(table), ...(parents.length > 0 && { parents }) };
}

/** The same for a table that the catalog does not have, or that is named only at run time. */
export const onName = (name: Name): Pick<Effect, "subject" | "table"> => ({
  subject: `table ${display(name)}`,
  ...(!hasHole(name) && { table: { schema: name.schema ?? null, name: name.name } }),
});

/** What a walk has found so far. */
export class WalkResult {
  readonly assignments = new Assignments();
  /** Each one's definition, by OID. */
  readonly routines = new Map<number, string>();
  readonly stored = new Set<string>();
  readonly unarmed = new Set<number>();
  readonly setsSequences = new Set<string>();
  /** What has been left to a probe. `routines` are those that need a stand-in for `setval`. */
  readonly probe = { observes: false, lacksWhere: false, setsAny: false, routines: new Set<number>() };
  /** The settings whose present values were relied on, and those that it changes. Null is any. */
  readonly settings = { relied: new Set<string>(), changed: new Set<string | null>() };
  readonly flags = new Set<Flag>();
  readonly #effects = new Map<string, Effect>();
  readonly #hazards = new Map<string, Hazard>();
  readonly #ofSchema = new Set<string>();
  #kind: Classification["kind"] = "read";

  atLeast(kind: Classification["kind"]): void {
    if (KINDS.indexOf(kind) > KINDS.indexOf(this.#kind)) this.#kind = kind;
  }

  effect({ noWhere, dropsData, exempt, ...rest }: Omit<Effect, "tool">): void {
    const effect = {
      tool: "sql",
      ...rest,
      ...(noWhere && { noWhere }),
      ...(dropsData && { dropsData }),
      ...(exempt && { exempt }),
    };
    // An opening says more about an effect, and is no second one.
    const key = JSON.stringify({ ...effect, opens: undefined });
    this.#effects.set(key, { ...this.#effects.get(key), ...effect });
  }

  hazard(kind: HazardKind, reason: string): void {
    this.#hazards.set(`${kind} ${reason}`, { kind, reason });
    this.atLeast("write");
    if (kind === "unknown") this.mayDoAnything();
  }

  get hazards(): Hazard[] {
    return [...this.#hazards.values()];
  }

  mayDoAnything(): void {
    this.flags.add("invalidates-cache").add("releases-advisory-locks");
    this.mayWriteAnywhere();
  }

  /** The hazard of a DDL statement. */
  schemaHazard(kind: HazardKind, reason: string): void {
    this.hazard(kind, reason);
    if (kind === "schema" || kind === "uncaptured") this.#ofSchema.add(reason);
  }

  mayWriteAnywhere(): void {
    this.atLeast("write");
    this.flags.add("needs-arming");
    this.assignments.giveUp();
  }

  probeRequest(): ProbeRequest | undefined {
    const { observes, lacksWhere, setsAny, routines } = this.probe;
    if (!observes && !setsAny && this.setsSequences.size === 0) return undefined;
    return {
      observes,
      lacksWhere,
      routines: [...routines].map(String),
      sequences: observes || setsAny ? [] : [...this.setsSequences],
    };
  }

  conclude(): Classification {
    const { relied, changed } = this.settings;
    if ([...relied].some((name) => changed.has(name) || changed.has(null)))
      this.hazard("unknown", "it builds SQL from a setting that it may also change");
    if (this.#kind === "write" && this.flags.has("declares-held-cursor")) {
      this.hazard("unproven", "a cursor WITH HOLD runs its query during the commit, after the proof");
    }
    if (this.flags.has("switches-indexes")) {
      const writes = [...this.#effects.values()].filter(({ op }) => op !== "select");
      if (writes.length > 1 || this.routines.size > 0)
        this.hazard("uncaptured", "it may write rows in the same statement that switches indexes off or on");
    }
    // The server will most likely reject it. Should the name exist by then, it must not have passed as a read.
    if (this.flags.has("names-nothing")) this.atLeast("write");
    // A FETCH under this cursor's name may have been a read until now.
    const declares = this.flags.has("declares-cursor") || this.flags.has("declares-held-cursor");
    if (this.flags.has("names-nothing") || (declares && this.#kind !== "read")) this.flags.add("invalidates-cache");
    return {
      kind: this.#kind,
      effects: [...this.#effects.values()],
      hazards: this.hazards,
      schemaHazards: this.hazards.filter(({ reason }) => this.#ofSchema.has(reason)),
      standalone: this.flags.has("standalone"),
      invalidatesCache: this.flags.has("invalidates-cache"),
      releasesAdvisoryLocks: this.flags.has("releases-advisory-locks"),
      routines: [...this.routines.keys()],
      code: { routines: [...this.routines.values()], stored: [...this.stored] },
      writesScratch: this.flags.has("writes-scratch"),
      needsArming: this.flags.has("needs-arming") || this.unarmed.size > 0,
      setsSequences: [...this.setsSequences],
      unarmed: [...this.unarmed],
      assignments: this.assignments.list(),
    };
  }
}

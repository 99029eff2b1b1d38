import type { TableName } from "../../../oracle/effect.ts";
import type { Code } from "./plpgsql/compile.ts";
import type { Call, Name, RowOperation, RunTimeSql, Write, ObjectName, Opening } from "./syntax/facts.ts";
import type { Describe } from "./types.ts";

/**
 * Where an unqualified name is looked for. Without one, the session's path finds the one object that Postgres would.
 * With one, every match on it counts. `$session` stands for the session's schemas, and `*` for all schemas.
 */
export type Path = string[] | undefined;

export interface Table {
  oid: number;
  schema: string;
  name: string;
  /** `pg_class.relkind`. */
  kind: string;
  temporary: boolean;
  parents: TableName[];
}

export interface Trigger {
  routine: number;
  events: Write["op"][];
  timing: "before" | "after" | "instead";
  forEachRow: boolean;
  arguments: string[];
  /** The routines in its WHEN condition. */
  condition: number[];
}

/** Lists of numbers are OIDs: of relations for `children`, of routines elsewhere. */
export interface Relation extends Table {
  query: string | null;
  policies: { command: string; expression: string }[];
  policiesApply: boolean;
  casts: number[];
  /** Given only for a write. */
  writing?: {
    armed: boolean;
    children: number[];
    triggers: Trigger[];
    rules: { event: RowOperation; replaces: boolean; definition: string }[];
    defaults: number[];
    checks: number[];
    /** The actions are `pg_constraint`'s letters. */
    referencedBy: { relation: number; keys: string[]; columns: string[]; onUpdate: string; onDelete: string }[];
  };
}

export interface Routine extends Required<Code> {
  oid: number;
  schema: string;
  name: string;
  builtin: boolean;
  volatile: boolean;
  language: string;
  trusted: boolean;
  extension: string | null;
  /** The volatile built-in that an `internal` function is another name for. */
  aliasOf: string | null;
  /** A BEGIN ATOMIC or RETURN body, which takes the place of its source. */
  atomic: string | null;
  settings: Record<string, string>;
  /** The session's role could replace it. */
  owned: boolean;
  /** Its owner, if it runs as its owner. */
  definer: string | null;
  /** What runs with it: an aggregate's parts, its arguments' defaults, the casts and checks of its types. */
  uses: number[];
}

export interface Family {
  matches: number[];
  /** The matches, and for a write every table that it can spread to. */
  relations: Record<number, Relation>;
  /** The routines that these refer to, sent along to save a round trip. */
  routines: Record<number, Routine>;
}

export const matchesOf = ({ matches, relations }: Family): Relation[] => matches.flatMap((oid) => relations[oid] ?? []);

export interface FoundObject {
  schema: string | null;
  temporary: boolean;
  table: Table | null;
  hasMember: boolean;
}

export interface ObjectReport {
  found: FoundObject[];
  /** Where it would be created. */
  homes: string[];
  /** What a drop would take with it. `table` is null for a large object. */
  losses: { table: Table | null; column: string | null; empty: boolean }[];
  /** The policies that a CASCADE would take from tables that stay. */
  policies: { table: Table; name: string }[];
  reachesBelay: boolean;
}

interface Lookups {
  relation: [Name & { path: Path; use: Write["op"] | "read" | "refresh" | "name" }, Family];
  call: [Name & { path: Path; via: Call["via"] }, { exists: boolean; routines: Routine[] }];
  routine: [{ oid: number }, Routine[]];
  prepared: [{ name: string }, string[]];
  cursor: [{ name: string }, string[]];
  /** An intent to create asks only where; an intent to drop also asks what would be lost. */
  object: [ObjectName & { path: Path; intent?: "create" | "cascade" | "restrict" }, ObjectReport];
  /** Whether an addition stays within the table, and rewrites no row. */
  "takes-additions": [Name & { columnTypes?: string[] }, boolean];
  /** The tables and views whose rows it would open to others, each with the policies of that name that the run has dropped. */
  exposure: [
    Name & { path: Path } & Pick<Opening, "by" | "all" | "policy" | "privileges">,
    (Table & { dropped: string[] })[],
  ];
  /** How SQL that cannot be read could act outside its transaction. */
  means: [{ role: string | undefined } & Pick<RunTimeSql, "unknown">, { rights: string[]; routines: Routine[] }];
  settings: [{ names: string[] }, Record<string, string | null>];
  "event-triggers": [object, { tags: string[] | null; routine: number }[]];
}

export type Topic = keyof Lookups;
export type Question<T extends Topic> = Lookups[T][0];
export type Answer<T extends Topic> = Lookups[T][1];

/** These change without any DDL of ours. */
const FLEETING = new Set<Topic>(["prepared", "settings", "object", "exposure", "takes-additions"]);

/** A name that means nothing now may mean something by the next statement. */
function staysTrue(topic: Topic, question: object, answer: unknown): boolean {
  if (answer === null || FLEETING.has(topic)) return false;
  if (topic === "relation") return (answer as Family).matches.length > 0;
  if (topic === "call") return (answer as Answer<"call">).exists || (question as Question<"call">).via !== "function";
  return topic !== "cursor" || (answer as string[]).length > 0;
}

/** The answers that one connection has had. */
export class AnswerCache {
  readonly names = new Map<string, unknown>();
  readonly cursors = new Map<string, unknown>();
}

/** All that a classification has learnt from the catalog. It holds for as long as these questions get these answers. */
export interface Basis {
  questions: object[];
  answers: unknown[];
}

/** One classification's view of the catalog. It notes the questions that it cannot answer, to ask them together. */
export class Catalog {
  readonly #cache: AnswerCache;
  readonly #answers = new Map<string, unknown>();
  readonly #open = new Map<string, { topic: Topic; question: object }>();
  readonly #used = new Map<string, { question: object; answer: unknown }>();

  constructor(cache: AnswerCache) {
    this.#cache = cache;
  }

  #cacheFor(topic: Topic): Map<string, unknown> {
    return topic === "cursor" ? this.#cache.cursors : this.#cache.names;
  }

  /** Undefined until `fetch` has asked; null if the server could not tell. */
  ask<T extends Topic>(topic: T, question: Question<T>): Answer<T> | null | undefined {
    const key = topic + JSON.stringify(question);
    const answer = this.#answers.has(key) ? this.#answers.get(key) : this.#cacheFor(topic).get(key);
    if (answer === undefined) this.#open.set(key, { topic, question });
    else this.#used.set(key, { question: { topic, ...question }, answer });
    return answer as Answer<T> | null | undefined;
  }

  get basis(): Basis {
    const used = [...this.#used.values()];
    return { questions: used.map(({ question }) => question), answers: used.map(({ answer }) => answer) };
  }

  get isComplete(): boolean {
    return this.#open.size === 0;
  }

  async fetch(describe: Describe): Promise<void> {
    const open = [...this.#open];
    this.#open.clear();
    const answers = await describe({ questions: open.map(([, { topic, question }]) => ({ topic, ...question })) });
    open.forEach(([key, { topic, question }], index) => {
      const answer: unknown = (Array.isArray(answers) ? answers[index] : null) ?? null;
      this.#answers.set(key, answer);
      if (staysTrue(topic, question, answer)) this.#cacheFor(topic).set(key, answer);
    });
  }
}

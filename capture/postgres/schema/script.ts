import pg from "pg";

/** Runs before the rows that the same statement wrote are taken back. */
const BEFORE_ROWS = [
  "clear",
  "drop references",
  "detach",
  "detach indexes",
  "drop parts",
  "drop objects",
  "rename parts",
  "rename objects",
  "rename schemas",
  "loosen",
  "schemas",
  "extensions",
  "types",
  "domain checks",
  "objects",
  "sequences",
  "positions",
  "widen",
  "defaults",
  "data",
  "narrow",
  "late columns",
  "arm",
  "bookkeeping",
] as const;

const AFTER_ROWS = [
  "prune",
  "not null",
  "identities",
  "constraints",
  "keys of partitions",
  "attach",
  "foreign keys",
  "views",
  "triggers",
  "settings",
  "owners",
  "ties",
  "grants",
  "default rights",
  "comments",
  "refresh",
  "labels",
  "last",
] as const;

export type Stage = (typeof BEFORE_ROWS)[number] | (typeof AFTER_ROWS)[number];

export interface Item {
  sql: string;
  /** What a person is shown in place of a call to one of Belay's routines. Empty for mere bookkeeping. */
  shown?: string;
}

export interface Stages {
  beforeRows: Item[][];
  afterRows: Item[][];
}

/** The stages are only a good first order. `belay.run_script` retries what comes too early. */
export class Script {
  readonly #items = new Map<Stage, Item[]>();
  /** The ids of the objects that it makes again, together with all that depends on them. */
  readonly remakes = new Set<string>();

  add(stage: Stage, sql: string | null | undefined, shown?: string): void {
    if (!sql) return;
    const items = this.#items.get(stage) ?? [];
    this.#items.set(stage, items);
    items.push({ sql, shown });
  }

  /** The stages that have something to do. */
  get used(): ReadonlyMap<Stage, readonly Item[]> {
    return this.#items;
  }

  stages(): Stages {
    const inOrder = (stages: readonly Stage[]): Item[][] =>
      stages.map((stage) => this.#items.get(stage) ?? []).filter((items) => items.length > 0);
    return { beforeRows: inOrder(BEFORE_ROWS), afterRows: inOrder(AFTER_ROWS) };
  }
}

export const readable = ({ beforeRows, afterRows }: Stages): string[] =>
  [...beforeRows, ...afterRows]
    .flat()
    .flatMap(({ sql, shown }) => (shown === "" ? [] : [shown ? `-- ${shown}` : `${sql.trim().replace(/;$/, "")};`]));

export const refreshShown = (view: string): string => `refresh materialized view ${view};`;

export const quoted = (name: string): string => pg.escapeIdentifier(name);

/** A list of strings is a text[]; any other object is JSON. */
type Argument = string | number | boolean | null | undefined | object;

function argumentSql(value: Argument): string {
  if (value === null || value === undefined) return "null";
  if (Array.isArray(value) && value.every((item) => typeof item === "string"))
    return `array[${value.map(argumentSql).join(", ")}]::text[]`;
  return pg.escapeLiteral(typeof value === "object" ? JSON.stringify(value) : String(value)).trim();
}

export const routineCall = (routine: string, ...values: Argument[]): string =>
  `select belay.${routine}(${values.map(argumentSql).join(", ")})`;

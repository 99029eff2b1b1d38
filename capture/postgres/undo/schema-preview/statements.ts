// Reads the statements of stored inverses, to tell which of them can fail and how to try those on copies.
// Belay wrote them, under a path on which every name has its schema. One that is not known here is never run.
import pg from "pg";
import type { Item } from "../../schema/script.ts";
import type { Inverse } from "../../schema/stored-inverse.ts";

const NAME = String.raw`(?:"(?:[^"]|"")*"|[a-z_][a-z0-9_$]*)`;
const FULL_NAME = String.raw`${NAME}\.${NAME}`;
const LITERAL = String.raw`E?'(?:[^']|'')*'`;
const pattern = (source: string) => new RegExp(`^${source}`, "s");

const ROUTINE = pattern(String.raw`select belay\.(\w+)\((${LITERAL})((?:[^';]|'[^']*')*)(?:; (.*))?$`);
const ALTER_TABLE = pattern(`alter table (?:if exists )?(only )?(${FULL_NAME}) (.*)`);
const FOREIGN_KEY = pattern(
  String.raw`(add constraint (${NAME}) FOREIGN KEY \((?:"[^"]*"|[^")])*\) REFERENCES )(${FULL_NAME})(\(.*)`,
);
const PARTITION = pattern(`((at|de)tach partition )(${FULL_NAME})(.*)`);
const MOVE = pattern(`(rename to|set schema) (${NAME})$`);
const NEEDS_ROWS = pattern(
  `(add constraint ${NAME} (CHECK|UNIQUE|PRIMARY KEY|EXCLUDE|NOT NULL) |alter column ${NAME} set not null$|add column .* generated always as )`,
);
const RESHAPES = pattern(
  `((add|drop|rename) column |(drop|rename) constraint |alter column ${NAME} (type |drop not null|(drop|set) default))`,
);
const SETS_OPTION = pattern(
  `(alter (column|constraint) |(enable|disable|force|no force|replica identity|cluster on|set without|reset) |set \\()`,
);
const CREATE_INDEX = pattern(`(CREATE (?:UNIQUE )?INDEX ${NAME} ON )(?:ONLY )?(${FULL_NAME})( USING .*)`);
const ON_INDEX = pattern(String.raw`((?:drop|alter) index (?:if exists )?)${NAME}\.(${NAME}(?: rename to ${NAME})?)$`);
const CREATE_TABLE = pattern(String.raw`create table (${FULL_NAME}) \((.*)`);
const DROP_TABLE = pattern(`drop table if exists (${FULL_NAME})$`);
const RENAME_SCHEMA = pattern(`alter schema (${NAME}) rename to (${NAME})$`);
const DOMAIN_CONSTRAINT = pattern(`alter domain (${FULL_NAME}) (?:set not null|add constraint ${NAME} (.*))$`);
const REDEFINES = new RegExp(
  `^(create|alter)(?: or replace)? (?:type|domain|function|aggregate|extension) (${FULL_NAME}|${NAME})`,
  "i",
);
/** Beyond a name that is taken, a dependent object or a missing right, nothing can stop these. */
const HARMLESS = pattern(
  String.raw`(drop |comment on |alter (database|role) |create (schema|sequence) |alter sequence |alter .* (rename (to|value|attribute|constraint) |drop (constraint|default|not null))|select belay\.(arm|reindex_callers|note_return|note_labels_return|note_unconverted|name_partition_key|set_sequence|wind_sequence|switch_constraint_triggers)\()`,
);
const SEARCHES = new Set([
  "expect_unwritten_below",
  "expect_attribute_unused",
  "expect_type_unstored",
  "expect_computed",
]);
const ROW_ROUTINES = new Set(["restore_columns", "restore_rows", "merge_rows", "prune_rows", "clear_rows"]);

/** A table, whatever the undo renames it to. */
export interface Table {
  name: string;
  /** Its present name. Undefined for one that the undo makes again. */
  live?: string;
}

/**
 * - `check`: the rows decide whether it passes. `reference` and `domain` are checks that leave a copy as it was.
 * - `guard`: it looks for other people's values in one table. `search` looks further, and cannot run on a copy.
 * - `reshape`: it passes, but a copy has to follow it.
 * - `spoil`: a copy cannot follow it.
 */
type Kind = "check" | "reference" | "domain" | "guard" | "search" | "reshape" | "spoil" | "harmless" | "unknown";

export interface Statement extends Item {
  kind: Kind;
  tables: Table[];
  /** Its text for the tables' copies, in the same order. */
  on?: (...copies: string[]) => string;
  /** No earlier statement has altered its tables. */
  isFirst?: boolean;
  /** Its own inverse makes all its tables, so they have just the rows that the drill tried. */
  wasDrilled?: boolean;
  /** It removes rows, and a copy has no foreign keys that would object. */
  removesRows?: boolean;
  joinsTables?: boolean;
  /** The column that it retypes, or the foreign key that it adds or drops. */
  subject?: { retypes?: string; constraint?: string };
  domain?: { name: string; test: string };
  /** It names a type, function or sequence of the user's. */
  namesOthers?: boolean;
  /** It names one that the undo has redefined by then, which a copy cannot follow. */
  namesRedefined?: boolean;
  followsRedefinition?: boolean;
  /** A query for the plan's note on the way that it will take. */
  forecast?: string;
}

type Reading = Omit<Statement, keyof Item> & Partial<Item>;

export type StepStatements = Record<"guards" | "beforeRows" | "afterRows", Statement[]>;

const unquoted = (name: string): string => (name.startsWith('"') ? name.slice(1, -1).replaceAll('""', '"') : name);
const partsOf = (name: string): string[] => name.match(new RegExp(NAME, "g")) ?? [];
export const namesIn = (name: string): string[] => partsOf(name).map(unquoted);

const textOf = (literal: string): string =>
  literal.replace(/^E?'|'$/g, "").replaceAll(literal.startsWith("E") ? /''|\\\\/g : /''/g, (pair) => pair.slice(1));

const namesOthers = (sql: string): boolean => new RegExp(FULL_NAME).test(sql.replaceAll("belay.text_of", ""));

/** Takes the inverses in the order in which they run, and follows their tables from name to name. */
export class StatementReader {
  readonly #tables = new Map<string, Table>();
  /** By the inverse that is being read. */
  readonly #made = new Set<Table>();
  readonly #altered = new Set<Table>();
  /** By a schema's name at this point, its present one. */
  readonly #schemas = new Map<string, string>();
  readonly #redefined = new Set<string>();
  readonly #newTypes = new Set<string>();

  read({ guards, beforeRows, afterRows }: Inverse): StepStatements {
    this.#made.clear();
    const each = (items: Item[]) => items.map((item) => this.#statement(item));
    const step = { guards: each(guards), beforeRows: each(beforeRows.flat()), afterRows: each(afterRows.flat()) };
    // Rows that came later take a returning column's default, and one that was left out gives them nothing.
    const filled = step.beforeRows.filter(({ sql }) => sql.startsWith("select belay.restore_columns"));
    for (const statement of step.beforeRows) {
      const isFilled = filled.some(({ tables }) => tables[0] === statement.tables[0]);
      if (isFilled && statement.kind === "unknown" && statement.sql.includes(" set default ")) statement.kind = "spoil";
    }
    return step;
  }

  #statement(item: Item): Statement {
    const { sql } = item;
    const redefined = [...this.#redefined];
    const reading = this.#routine(sql) ?? this.#alterTable(sql) ?? this.#onTable(sql) ?? this.#other(sql);
    const isFirst = !reading.tables.some((table) => this.#altered.has(table));
    if (reading.kind !== "guard") for (const table of reading.tables) this.#altered.add(table);
    const namesRedefined = redefined.some((name) => (reading.domain?.test ?? sql).includes(name));
    const wasDrilled = reading.tables.every((table) => this.#made.has(table));
    return {
      ...item,
      ...reading,
      sql: reading.sql ?? sql,
      isFirst,
      wasDrilled,
      namesRedefined,
      followsRedefinition: redefined.length > 0,
    };
  }

  #table(name: string): Table {
    const [schema = "", bare] = partsOf(name);
    const table = this.#tables.get(name) ?? { name, live: `${this.#schemas.get(schema) ?? schema}.${bare}` };
    this.#tables.set(name, table);
    if (table.live !== name) this.#altered.add(table);
    return table;
  }

  #rename(from: string, to: string): void {
    this.#tables.set(to, this.#table(from));
    this.#tables.delete(from);
  }

  #routine(sql: string): Reading | undefined {
    const [, routine = "", first = "", rest, then = ""] = ROUTINE.exec(sql) ?? [];
    const on = (copy = "") => `select belay.${routine}(${pg.escapeLiteral(copy)}${rest}`;
    const tables = () => [this.#table(textOf(first))];
    if (SEARCHES.has(routine)) return { kind: "search", tables: [] };
    if (routine === "detach_indexes") return { kind: "spoil", tables: tables() };
    if (routine === "remove_labels") {
      const [search, forecast] = ["expect_labels_unused", "foresee_removal"].map((name) => sql.replace(routine, name));
      return { kind: "search", tables: [], sql: search, forecast };
    }
    if (routine === "expect_rows" || routine === "expect_unwritten") return { kind: "guard", tables: tables(), on };
    if (ROW_ROUTINES.has(routine))
      return { kind: "check", tables: tables(), on, removesRows: /^(prune|clear)/.test(routine) };
    const retyping = routine === "expect_fit" ? this.#alterTable(then) : undefined;
    return retyping?.on && { ...retyping, kind: "check", on: (copy = "") => `${on(copy)}; ${retyping.on?.(copy)}` };
  }

  #alterTable(sql: string): Reading | undefined {
    const [, only = "", name, action = ""] = ALTER_TABLE.exec(sql) ?? [];
    if (!name) return undefined;
    const table = this.#table(name);
    const alter = (copy?: string) => `alter table ${only}${copy} `;
    const withOther = (before = "", other = "", after = "") => ({
      tables: [table, this.#table(other)],
      on: (...copies: string[]) => `${alter(copies[0])}${before}${copies[1]}${after}`,
    });

    const key = FOREIGN_KEY.exec(action);
    if (key) return { kind: "reference", ...withOther(key[1], key[3], key[4]), subject: { constraint: key[2] } };
    const partition = PARTITION.exec(action);
    if (partition) {
      const both = { ...withOther(partition[1], partition[3], partition[4]), joinsTables: true };
      return partition[2] === "at" ? { kind: "check", ...both } : { kind: "reshape", ...both, removesRows: true };
    }
    const tables = [table];
    const move = MOVE.exec(action);
    if (move) {
      const [schema, bare] = partsOf(name);
      this.#rename(name, move[1] === "rename to" ? `${schema}.${move[2]}` : `${move[2]}.${bare}`);
      return { kind: "harmless", tables };
    }

    const plain = { tables, on: (copy?: string) => alter(copy) + action, namesOthers: namesOthers(action) };
    if (NEEDS_ROWS.test(action)) return { kind: "check", ...plain };
    // Such a default could draw from a sequence.
    if (pattern(`alter column ${NAME} set default .*(nextval|setval|\\.${NAME})\\(`).test(action))
      return { kind: "unknown", tables };
    if (RESHAPES.test(action)) {
      const retypes = pattern(`alter column (${NAME}) type `).exec(action)?.[1];
      const constraint = pattern(`drop constraint if exists (${NAME})`).exec(action)?.[1];
      return { kind: "reshape", ...plain, subject: { retypes: retypes && unquoted(retypes), constraint } };
    }
    return {
      kind: SETS_OPTION.test(action) ? "harmless" : /^(no )?inherit /.test(action) ? "spoil" : "unknown",
      tables,
    };
  }

  #onTable(sql: string): Reading | undefined {
    const index = CREATE_INDEX.exec(sql);
    if (index)
      return { kind: "check", tables: [this.#table(index[2] ?? "")], on: (copy) => index[1] + copy! + index[3] };
    const onIndex = ON_INDEX.exec(sql);
    if (onIndex) {
      const verb = onIndex[1]?.replace(/index (if exists )?/, "index if exists ");
      return { kind: "reshape", tables: [], on: () => `${verb}pg_temp.${onIndex[2]}` };
    }
    const dropped = DROP_TABLE.exec(sql)?.[1];
    if (dropped)
      return { kind: "reshape", tables: [this.#table(dropped)], on: (copy) => `drop table if exists ${copy}` };

    const [, name, columns = ""] = CREATE_TABLE.exec(sql) ?? [];
    if (!name) return undefined;
    const table = { name };
    this.#tables.set(name, table);
    this.#made.add(table);
    // INHERITS would lock the real parent.
    if (columns.includes(") inherits (")) return { kind: "spoil", tables: [table] };
    const rest = columns.startsWith(")") ? columns : `, ${columns}`;
    const on = (copy?: string) => `create temporary table ${copy} ("move location" tid${rest}`;
    return { kind: "reshape", tables: [table], on, namesOthers: namesOthers(columns) };
  }

  #other(sql: string): Reading {
    const [, name, test = "NOT NULL"] = DOMAIN_CONSTRAINT.exec(sql) ?? [];
    if (name && (this.#newTypes.has(name) || test.endsWith(" NOT VALID"))) return { kind: "harmless", tables: [] };
    if (name) return { kind: "domain", tables: [], domain: { name, test } };

    const [, from, to = ""] = RENAME_SCHEMA.exec(sql) ?? [];
    if (from) {
      this.#schemas.set(to, this.#schemas.get(from) ?? from);
      this.#redefined.add(`schema ${to}`);
      for (const known of [...this.#tables.keys()].filter((key) => partsOf(key)[0] === from))
        this.#rename(known, `${to}.${partsOf(known)[1]}`);
    }
    const [, verb, redefined] = REDEFINES.exec(sql) ?? [];
    if (redefined) this.#redefined.add(redefined);
    if (redefined && verb === "create") this.#newTypes.add(redefined);
    return { kind: HARMLESS.test(sql) ? "harmless" : "unknown", tables: [] };
  }
}

const LONGEST_QUOTED = 160;

/** The note for a statement that a dry run cannot vouch for. */
export function gapNote({ sql, shown }: Item, reason: string): string {
  const text = (shown || sql).replaceAll(/\s+/g, " ");
  return `a dry run could not check "${text.slice(0, LONGEST_QUOTED)}${text.length > LONGEST_QUOTED ? "…" : ""}": ${reason}`;
}

import type { Effect, Hazard, HazardKind } from "../../../../oracle/effect.ts";
import type { Classification } from "../types.ts";

export interface Name {
  schema?: string;
  name: string;
}

export type RowOperation = "insert" | "update" | "delete";

export interface Write {
  is: "write";
  op: RowOperation | "truncate";
  table: Name;
  /** Leaves out the tables that inherit from it. */
  only: boolean;
  noWhere?: boolean;
  /** Missing from an update whose columns cannot be listed. */
  sets?: { column: string; delta: boolean }[];
  setsDefault?: boolean;
  /** The insert of an upsert or a MERGE, which adds rows only where the update found none. */
  besideUpdate?: boolean;
  cascade?: boolean;
  restartsSequences?: boolean;
}

export interface Call {
  is: "call";
  /** `value.name` calls `name(value)` if there is no such field: `row-field` when the value is a table's row. */
  via: "function" | "field" | "row-field" | "operator" | "cast";
  target: Name;
  /** The arguments that are constant strings, for the few functions whose meaning depends on them. */
  texts?: (string | null)[];
  /** For one that is handed a query: each argument's possible texts, with a marker for every part that is known only at run time. */
  templates?: string[][];
  /** Under a plain EXPLAIN, where only the planner can run it. */
  planned?: boolean;
  /** For `pg_terminate_backend`: the view that its process ids come from, and their database, null for the current one. */
  sessionsOf?: { view: Name; database: string | null };
}

/** An object as a statement names it. */
export interface ObjectName extends Name {
  /** In the words of `pg_get_object_address` where it has one: "table", "foreign table", "function". */
  type: string;
  /** A routine's or an operator's argument types, a cast's target, an operator class's access method. */
  signature?: string[];
  /** The part of it that is meant: a column, a constraint, a trigger, an enum's label. */
  member?: { type: string; name: string };
}

export interface SchemaChange {
  is: "change";
  op: "create" | "alter" | "drop";
  object: ObjectName;
  temporary?: boolean;
  /** An alteration whose member is new. */
  adds?: boolean;
  ifNotExists?: boolean;
  /** OR REPLACE: a creation that alters the object if it exists. */
  replaces?: boolean;
  cascade?: boolean;
  /** Changes something that the catalog is not asked about, so it is taken to exist and to last. */
  unlisted?: boolean;
  /** A drop that takes data with it, whatever the catalog says depends on the object. */
  dropsData?: boolean;
  /** What a renamed object is called afterwards. */
  newName?: string;
  /** The database that a new one copies. */
  template?: string;
  /** It marks a database as a template, which cannot be dropped, or chooses its OID, which another may have had. */
  pins?: boolean;
  /** What it risks beyond a change of schema. The reason follows the object's name. */
  risk?: Hazard;
}

export interface Opening {
  is: "opens";
  by: "grant" | "disable" | "no-force" | "policy" | "dropped-policy";
  table: Name;
  /** Every table of the schema. */
  all?: true;
  policy?: string;
  /** What a new policy lets through, in a form that can be compared. */
  terms?: string;
  privileges?: string[];
}

/** Null for whichever role the session has, which may be the one that it logged in as. */
export interface RoleChange {
  is: "changes-role";
  role: string | null;
  /** It writes the catalogs of roles, so their counters show whether it ran. */
  leavesTrace?: boolean;
}

/** CLUSTER … USING, which also marks the index as the one to use from then on. */
export interface Clustering {
  is: "clusters";
  table: Name;
  index: string;
}

/** Whether anyone can log in to this database and work there. */
export interface DatabaseAccessChange {
  is: "changes-access";
  database: string;
}

/** SQL whose text is known only when it runs. */
export interface RunTimeSql {
  is: "run-time-sql";
  /** Why it cannot be read. */
  reason: string;
  /**
   * Given if the kind of statement is known: only names are not, or only the tables that a query reads. Names from the
   * catalog are put in without quotes, so for them it holds only while none could be read as more than words.
   */
  unknown?: "names" | "catalog-names" | "reads";
  /** What it may do, going by its text. A probe's findings take their place. */
  guesses?: Fact[];
}

/** An expression's source, a column of a query by its place or name, or null for any other value. */
export type Value = string | { query: string; column: number | string } | null;

/** One of PL/pgSQL. */
export interface Variable {
  /** Empty when two variables of different types share the name. */
  type: string;
  /** Each value that it is given. */
  values: Value[];
}

/** An EXECUTE whose text could be read if the values of some custom settings were known. */
export interface BuiltFromSettings {
  is: "built-from-settings";
  names: string[];
  expression: string;
  variables: [string, Variable][];
  otherwise: Fact[];
}

/** From here on the catalog is out of date about this name: it has new code behind it, or names another object. */
export interface Redefinition {
  is: "redefine";
  name: string;
  by: "code" | "renaming";
  /** What using the name runs from now on, if the statement shows that. */
  runs?: { mode: "statement" | "trigger"; facts: Fact[] };
}

/** One statement of a block of code. `always` statements run once each, in order, unless the block fails or returns. */
export interface NestedStatement {
  flow: "always" | "maybe" | "loop";
  facts: Fact[];
}

/** What the text of a statement says, before the catalog is asked what its names mean. */
export type Fact =
  | Write
  | Call
  | SchemaChange
  | Opening
  | RoleChange
  | DatabaseAccessChange
  /** A call of `setval`. Null for a sequence that is named at run time. */
  | { is: "sets-sequence"; name: string | null }
  | { is: "read"; table: Name; refreshes?: boolean }
  /** A table that a schema change involves besides its subject: a parent, a partition, a foreign key's target. */
  | { is: "mention"; table: Name }
  | Clustering
  | { is: "run"; source: "prepared" | "cursor"; name: string }
  | { is: "block"; statements: NestedStatement[] }
  | Redefinition
  | RunTimeSql
  | BuiltFromSettings
  /** Those of all the texts that an EXECUTE may be given. */
  | { is: "one-of"; facts: Fact[] }
  /** A grant on a table to a role that is named at run time. */
  | { is: "names-grantee" }
  /** Null for a setting that is named at run time. */
  | { is: "sets"; setting: string | null }
  /** Puts schemas on the search path. `*` when they are not known. */
  | { is: "path"; schemas: string[] }
  /** One that is `ofSchema` falls away if the change of schema is captured. */
  | { is: "hazard"; kind: HazardKind; reason: string; ofSchema?: boolean }
  | { is: "effect"; effect: Effect }
  | { is: "kind"; kind: Classification["kind"] }
  | {
      is: "flag";
      flag: "standalone" | "invalidates-cache" | "releases-advisory-locks" | "declares-cursor" | "declares-held-cursor";
    };

/** How the text around a statement affects its meaning. */
export interface Context {
  standardStrings: boolean;
  /** PL/pgSQL variables, which look like columns. */
  variables?: ReadonlySet<string>;
}

export const SESSION: Fact = { is: "kind", kind: "session" };
export const WRITE: Fact = { is: "kind", kind: "write" };
export const STANDALONE: Fact = { is: "flag", flag: "standalone" };
export const INVALIDATES_CACHE: Fact = { is: "flag", flag: "invalidates-cache" };
export const RELEASES_ADVISORY_LOCKS: Fact[] = [INVALIDATES_CACHE, { is: "flag", flag: "releases-advisory-locks" }];

export const hazard = (kind: HazardKind, reason: string): Fact => ({ is: "hazard", kind, reason });

export const OWN_SCHEMA = "belay";

/** They hold rows that a role may not see, and other runs' statements. */
export const PRIVATE_TABLES = ["image", "saved_row", "schema_change", "action", "note", "session"];

export const forbidden = (what: string): Fact => hazard("forbidden", `${what} belongs to Belay`);

/** Stands, in the text of dynamic SQL, for a value known only when it runs. Digits fit in names, numbers and strings. */
export const HOLE = "7310582946";

export const hasHole = ({ schema, name }: Name): boolean => `${schema}.${name}`.includes(HOLE);

export function display(name: Name): string {
  if (hasHole(name)) return "named at run time";
  return name.schema ? `${name.schema}.${name.name}` : name.name;
}

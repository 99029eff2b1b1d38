/** What the server says of schema objects. The routines `belay.recipes` and `belay.fingerprints` produce it. */
import type { Stage } from "./script.ts";

/** One thing about an object that a statement of its own sets. */
export interface Property {
  stage: Stage;
  value: string | null;
  /** A newly made object has this value anyway. */
  usual: boolean;
  sql: string | null;
  /** For a list such as grants or options: the start of a statement that clears its entries, and their names. */
  revoke?: string;
  holders?: string[];
  bracketed?: boolean;
  /** For one that an object may also lack, such as a setting: the statement that takes it away. */
  unset?: string;
  /** As in `Item`. */
  shown?: string;
}

export type Properties = Record<string, Property>;

export interface ColumnShape {
  number: number;
  name: string;
  type: string;
  /** Type, modifier and collation, by OID. */
  typeId: string;
  collate: string | null;
  generated: boolean;
  inherited: boolean;
  /** The place and the xmin of the column's catalog row, which change whenever it is written: "(0,7)812". */
  stamp: string;
}

export interface TableShape {
  oid: number;
  /** As SQL, with its schema. */
  name: string;
  schema: string;
  table: string;
  /** `pg_class.relkind`. */
  kind: string;
  /** Changes when the table is rewritten or truncated. */
  file: number;
  /** Postgres's count of this transaction's writes to it. */
  writes: number;
  identity: number | null;
  armed: boolean;
  /** The role that undoes can read all of its rows. */
  readable: boolean;
  triggerStamp: string | null;
  key: string[];
  columns: ColumnShape[];
}

export interface ColumnRecipe {
  sql: string;
  /** What a generated column is computed by. */
  expression: string | null;
  /** From Postgres 18 on: the statement that gives such a column its NOT NULL constraint. */
  notNull?: string | null;
  filler: { known: boolean; value: string | null };
  properties: Properties;
}

/** Finds a materialized view again, after a rename or a restore. */
export interface ViewReference {
  oid: number;
  lineage: string;
  name: string;
}

/** Names and SQL in a recipe are already quoted. */
export interface Recipe {
  /** Catalog and OID, which a rename does not change. */
  id: string;
  /** Stands in for the id where the same object may get a new OID. */
  identity?: string | null;
  /** The id that it had before `belay.remake` made it again in this step. */
  remadeFrom?: string | null;
  name?: string;
  /** For an object that lives in a schema. */
  place?: { keyword: string; schemaId: string; schema: string; suffix: string };
  /** For any other: the statement that renames it, up to the new name. */
  rename?: string;
  renameStage?: Stage;
  stage?: Stage;
  dropStage?: Stage;
  /** Absent where it comes with something else, or where Belay cannot make one. */
  create?: string | null;
  drop?: string | null;
  /** It is part of something else, and moves between schemas with that. */
  dependent?: boolean;
  /** If this differs, the object is replaced, or else dropped and made again. */
  definition?: string;
  replace?: string | null;
  /** The table that it hangs on, and how many ancestors that has. */
  within?: string | null;
  depth?: number;
  /** The table that a foreign key refers to, and the domain that a constraint is on. */
  references?: string | null;
  domain?: string | null;
  /** For a materialized view that has rows. `contents` differs once it has been refreshed. */
  cache?: { view: ViewReference; contents: string } | null;
  /** For an index that is a partition of another: the topmost's id, its parent's table, and whether that index has all its partitions. */
  parentIndex?: { root: string; table: string; complete: boolean; attach: string } | null;
  /** Adding it to the parent gives it to this table too, if this table is attached by then. */
  inherited?: boolean;
  properties: Properties;

  /** An invalid index, as a failed concurrent build leaves it. No query uses it, and it may not be possible to build. */
  isDebris?: boolean;
  /** The indexes whose expressions call a routine. */
  indexes?: string[];
  /** A stored generated column calls this routine. */
  generates?: boolean;
  /** A routine's name with its types, and its parameters with their names and defaults. */
  signature?: string;
  parameters?: string;

  shape?: TableShape;
  /** By number. Left out are a new table's, and those that the change was expected to leave alone, and did. */
  columns?: Record<number, ColumnRecipe>;
  parents?: string[];
  bound?: string | null;
  /** A sequence's last value and whether it was given out: "7, true". */
  position?: string;
  file?: number;
  /** An enum's labels, which are not quoted, and a composite type's attributes. Both are in order. */
  labels?: { id: string; name: string }[] | null;
  attributes?: { id: string; name: string; type: string; properties: Properties }[] | null;
  /** The identities of the tables whose images can be read only with the same attributes, or the same names of labels. */
  nestedIn?: number[] | null;
}

interface Fingerprint {
  id: string;
  member: number;
  label: string;
  digest: string;
  /** Where the digest holds OIDs: one that stays the same when the object is made again. */
  likeness?: string;
  /** Of an index that CLUSTER has marked: its digest without the mark. */
  unclustered?: string;
}

/** By address, which is a JSON list of the object's kind and names. */
export type Fingerprints = Record<string, Fingerprint>;

export interface Snapshot {
  recipes: Recipe[];
  fingerprints: Fingerprints;
  /** After a statement: the deferred keys that the transaction's rows break for the moment. */
  openKeys?: Snapshot | null;
}

const areAlike = (a: Fingerprint, b: Fingerprint | undefined): boolean =>
  a.digest === b?.digest || (a.likeness !== undefined && a.likeness === b?.likeness);

/** Names an object or a column, whatever it is called. */
export const placeOf = ({ id, member }: Pick<Fingerprint, "id" | "member">): string => `${id} ${member}`;

export const qualifiedName = ({ place, name }: Recipe): string => `${place?.schema}.${name}`;

/** The entries of `a` that `b` lacks or has otherwise. */
export const differing = (a: Fingerprints, b: Fingerprints): Fingerprints =>
  Object.fromEntries(Object.entries(a).filter(([address, fingerprint]) => !areAlike(fingerprint, b[address])));

export const isColumn = (address: string): boolean => address.startsWith('["table column"');

export const tablesOf = ({ recipes }: Snapshot): Map<number, TableShape> =>
  new Map(recipes.flatMap(({ shape }) => (shape ? [[shape.oid, shape]] : [])));

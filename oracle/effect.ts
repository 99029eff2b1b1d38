import { counted } from "../base/text.ts";

export type Entry = "sql" | "s3" | "mcp" | "shell";

export interface TableName {
  /** Null when a statement names a table that the catalog could not place. */
  schema: string | null;
  name: string;
}

/** One thing that an action does to one object: predicted from its text, or measured once it has run. */
export interface Effect {
  /** `sql`, `s3`, `shell`, or an MCP tool's name. */
  tool: string;
  /** `select`, `insert`, `update`, `delete`, `truncate`, `create`, `alter`, `drop`, `put`, … */
  op: string;
  /** What it acts on, in words: "table public.orders", "index by_total". */
  subject: string;
  table?: TableName;
  /** The other names that the table answers to: its partition and inheritance parents, or the view written through. */
  parents?: TableName[];
  /** The id of the resource, once the action is on record. */
  resource?: string;
  /** Only while it is judged: the names that its database answers to. */
  databases?: string[];
  bucket?: string;
  key?: string;
  path?: string;
  /** Known only once measured. */
  rows?: number;
  /** Measured on a table that no statement was seen to write: a cascade's work, as a rule. */
  indirect?: boolean;
  /** An UPDATE or DELETE whose WHERE is missing or trivially true. */
  noWhere?: boolean;
  /** A DROP that takes a table or a column's values with it. */
  dropsData?: boolean;
  /** What it is that opens existing rows to others: "a grant to PUBLIC". */
  opens?: string;
  /** The columns that a DROP takes, or that an UPDATE without WHERE sets. */
  columns?: string[];
  /** The object is named at run time or renamed on the way, so it is only taken to hold data. */
  assumed?: boolean;
  /** Out of the built-in rules' reach: a temporary or missing object. */
  exempt?: boolean;
  /** It loses nothing, or only what the run itself made and wrote. The built-in rules let that pass. */
  spared?: "empty" | "own";
  /** Why it is not spared, where one might expect it to be. */
  obstacle?: Obstacle;
}

export type Obstacle =
  /** Someone else has written to the run's table or column. */
  | "others"
  /** A foreign key carries the write on to others' rows. */
  | "cascade"
  | "default-run"
  /** Row security or a missing privilege keeps Belay from seeing every row. */
  | "hidden"
  /** The transaction's snapshot may be older than some rows. */
  | "snapshot";

/** As the settings name it. */
export const databaseOf = ({ resource = "" }: Pick<Effect, "resource">): string =>
  /^postgres:(.+)$/.exec(resource)?.[1] ?? "main";

export function describeEffect(effect: Effect): string {
  const [{ tool, op, subject, rows }, database] = [effect, databaseOf(effect)];
  const place = database === "main" ? "" : ` in database ${database}`;
  return `${op} ${subject}${place}${rows === undefined || tool !== "sql" ? "" : `: ${counted(rows, "row")}`}`;
}

/** Something about an action that images cannot take back. */
export interface Hazard {
  kind: HazardKind;
  /** A full clause for a person: "COPY TO PROGRAM runs a command on the server". */
  reason: string;
}

export type HazardKind =
  /** Changes Belay's own state. Refused whatever the settings. */
  | "forbidden"
  /** Acts beyond the transaction, so ROLLBACK does not take it back. */
  | "outside"
  /** Could not be parsed or resolved. */
  | "unknown"
  /** Destroys or overwrites stored data of which there is no image. */
  | "uncaptured"
  /** Changes the lasting schema with no inverse. No stored data is lost. */
  | "schema"
  /** Commits where no proof can run first. Its images are still kept. */
  | "unproven";
